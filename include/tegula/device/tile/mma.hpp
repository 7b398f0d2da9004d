// The product of two tiles.
#pragma once

#include <tegula/device/tile/fed_product.hpp>
#include <tegula/device/tile/staged_product.hpp>

namespace tegula::tile {

// a * b + accumulator, for matrices or for batches of them.
template <detail::Tile A, detail::Tile B, detail::Tile Accumulator>
TEGULA_DEVICE auto mma(const A& a, const B& b, const Accumulator& accumulator) {
  using T = typename A::element_type;
  using Sum = typename Accumulator::element_type;
  using Sums = tile<Sum, typename Accumulator::shape_type>;
  constexpr detail::Dims left = A::shape_type::dims;
  constexpr detail::Dims right = B::shape_type::dims;
  constexpr detail::Dims result = Accumulator::shape_type::dims;
  static_assert((result.rank == 2 || result.rank == 3) && left.rank == result.rank &&
                    right.rank == result.rank && left.matrices() == result.matrices() &&
                    right.matrices() == result.matrices() && left.rows() == result.rows() &&
                    right.columns() == result.columns() && left.columns() == right.rows(),
                "mma takes tiles of M x K, K x N and M x N, or Q of each.");
  static_assert(detail::is_same<T, typename B::element_type>,
                "mma's operands have different element types: use element_cast.");
  static_assert(detail::is_same<Sum, detail::Total<T>>,
                "mma sums in float, in double for doubles, and in int for integers.");

  Sums sums = accumulator;
  constexpr bool can_be_fed = detail::Fed<A>::is_possible && detail::Fed<B>::is_possible &&
                              detail::suits_tensor_cores<T, Sums>(left.columns());
  constexpr bool has_cast = detail::is_cast_load<A> || detail::is_cast_load<B>;
  if constexpr (can_be_fed && !has_cast) {
    detail::multiply_fed(a, b, sums);
  } else if constexpr (can_be_fed && detail::fits_in_a_step(result)) {
    if (detail::is_original(a) && detail::is_original(b)) {
      detail::multiply_fed(detail::original_of(a), detail::original_of(b), sums);
    } else {
      detail::multiply_staged(a, b, sums);
    }
  } else {
    detail::multiply_staged(a, b, sums);
  }
  return sums;
}

// a * b, in the type that mma sums in.
template <detail::Tile A, detail::Tile B>
TEGULA_DEVICE auto matmul(const A& a, const B& b) {
  constexpr detail::Dims dims =
      detail::with_extent(A::shape_type::dims, detail::column_axis, B::shape_type::dims.columns());
  using Sum = detail::Total<typename A::element_type>;
  return mma(a, b, zeros<tile<Sum, typename detail::ShapeFrom<dims>::type>>());
}

}  // namespace tegula::tile
