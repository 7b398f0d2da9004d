// The product of two tiles.
#pragma once

#include <tegula/device/tile/copied_product.hpp>
#include <tegula/device/tile/mma_notes.hpp>
#include <tegula/device/tile/ring_product.hpp>
#include <tegula/device/tile/staged_product.hpp>

namespace tegula::tile {
namespace detail {

// Takes the fastest way that the kernel's feed has for these operands.
template <class A, class B, class Sums>
TEGULA_DEVICE void multiply(const A& a, const B& b, Sums& sums, int line) {
  using T = typename A::element_type;
  constexpr bool suits =
      suits_tensor_cores<T>(Sums::shape_type::dims, A::shape_type::dims.columns());
  if constexpr (suits && feed == Feed::ring) {
    using Product = RingProduct<A, B, Sums>;
    if constexpr (Product::is_possible) {
      need_feed<RingFeed::shared_bytes>();
      constexpr MmaWay way = {.instruction = uses_wgmma<T, Sums> ? MmaWay::wgmma : MmaWay::mma_sync,
                              .feed = MmaWay::ring,
                              .takes_registers = Product::takes_registers,
                              .turns_a = Product::Left::is_turned,
                              .turns_b = Product::Right::is_turned};
      note_mma<way>(a, b, line);
      return Product::multiply(a, b, sums);
    } else {
      multiply_staged(a, b, sums, line);
    }
  } else if constexpr (suits && feed == Feed::copies) {
    using Product = CopiedProduct<A, B, Sums>;
    if constexpr (Product::is_possible) {
      if (a.matrix.can_be_fetched() && b.matrix.can_be_fetched()) {
        need_feed<Product::shared_bytes>();
        note_mma<MmaWay{.instruction = MmaWay::mma_sync, .feed = MmaWay::copies}>(a, b, line);
        return Product::multiply(a, b, sums);
      }
    }
    multiply_staged(a, b, sums, line);
  } else {
    multiply_staged(a, b, sums, line);
  }
}

}  // namespace detail

// a * b + accumulator, for matrices or for batches of them.
template <detail::Tile A, detail::Tile B, detail::Tile Accumulator>
[[nodiscard]] TEGULA_DEVICE auto mma(const A& a, const B& b, const Accumulator& accumulator,
                                     int line = __builtin_LINE()) {
  using T = typename A::element_type;
  using Sum = typename Accumulator::element_type;
  constexpr detail::Dims left = A::shape_type::dims;
  constexpr detail::Dims right = B::shape_type::dims;
  constexpr detail::Dims result = Accumulator::shape_type::dims;
  constexpr bool shapes_agree =
      (result.rank == 2 || result.rank == 3) && left.rank == result.rank &&
      right.rank == result.rank && left.matrices() == result.matrices() &&
      right.matrices() == result.matrices() && left.rows() == result.rows() &&
      right.columns() == result.columns() && left.columns() == right.rows();
  constexpr bool operands_agree = detail::is_same<T, typename B::element_type>;
  constexpr bool sums_agree = detail::is_same<Sum, detail::Total<T>>;
  static_assert(shapes_agree, "mma takes tiles of M x K, K x N and M x N, or Q of each.");
  static_assert(operands_agree, "mma's operands have different element types: use element_cast.");
  static_assert(sums_agree, "mma sums in float, in double for doubles, and in int for integers.");

  constexpr detail::Layout layout = detail::suits_tensor_cores<T>(result, left.columns())
                                        ? detail::accumulator_layout(result)
                                        : detail::held_layout<Sum>(result);
  tile<Sum, typename Accumulator::shape_type, layout> sums = accumulator;
  if constexpr (shapes_agree && operands_agree && sums_agree) detail::multiply(a, b, sums, line);
  return sums;
}

// a * b, in the type that mma sums in.
template <detail::Tile A, detail::Tile B>
[[nodiscard]] TEGULA_DEVICE auto matmul(const A& a, const B& b, int line = __builtin_LINE()) {
  constexpr detail::Dims dims =
      detail::with_extent(A::shape_type::dims, detail::column_axis, B::shape_type::dims.columns());
  using Sum = detail::Total<typename A::element_type>;
  return mma(a, b, zeros<tile<Sum, typename detail::ShapeFrom<dims>::type>>(), line);
}

}  // namespace tegula::tile
