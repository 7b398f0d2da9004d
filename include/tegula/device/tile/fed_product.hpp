// mma on two tiles of mma_inputs, which go from global to shared memory through the kernel's feed.
#pragma once

#include <tegula/device/tile/cast_load.hpp>
#include <tegula/device/tile/multiply.hpp>

namespace tegula::tile::detail {

// Whether an operand can go through the pipeline, and in which orientation.
template <class Operand>
struct Fed {
  static constexpr bool is_possible = false;
};

template <class T, int Rank, class Shape, bool Masked>
struct Fed<Load<mma_input<T, Rank>, Shape, Masked>> {
  static constexpr bool is_possible = true;
  static constexpr bool is_transposed = false;

  TEGULA_DEVICE static const auto& load(const auto& operand) { return operand; }
};

template <class Original>
struct Fed<TransposedLoad<Original>> {
  static constexpr bool is_possible = true;
  static constexpr bool is_transposed = true;

  TEGULA_DEVICE static const auto& load(const auto& operand) { return operand.original; }
};

template <class Original>
struct Fed<CastLoad<Original>> {
  static constexpr bool is_possible = true;
};

TEGULA_HOST_DEVICE constexpr bool fits_in_a_step(Dims sums) {
  return step_layout(rows_per_block(sums), Major::k).bytes() +
             step_layout(sums.columns(), Major::k).bytes() <=
         max_step_bytes;
}

// The part of a load that starts `line` lines and `k` of K into its matrix number `matrix`.
template <Major Contiguous, class Span, class Shape, bool Masked>
TEGULA_DEVICE Fetch fetch_of(const Load<Span, Shape, Masked>& load, int matrix, int line, int k) {
  constexpr Dims dims = Shape::dims;
  const auto& [sizes, strides] = load.span.mapping();
  const int batch = start_of<dims, batch_axis>(load.index) + matrix;
  const int row = start_of<dims, row_axis>(load.index);
  const int column = start_of<dims, column_axis>(load.index);
  const int rows = batch < sizes[batch_axis] ? static_cast<int>(sizes[row_axis]) : 0;
  return {load.span.connection.number,
          load.span.connection.map,
          {load.span.data(), rows, static_cast<int>(sizes[column_axis]), strides[row_axis],
           strides[column_axis], strides[batch_axis]},
          static_cast<uint64_t>(load.span.property()),
          batch,
          (Contiguous == Major::k ? row : column) + line,
          (Contiguous == Major::k ? column : row) + k};
}

// The first `depth` of K in a step's operand.
TEGULA_HOST_DEVICE constexpr OperandLayout trimmed(OperandLayout layout, int depth) {
  layout.spare_rows = layout.major == Major::mn ? layout.depth - depth : 0;
  layout.depth = depth;
  return layout;
}

template <class A, class B, class Sums>
TEGULA_DEVICE void multiply_fed(const A& a, const B& b, Sums& sums) {
  using T = Own16<typename A::element_type>;
  constexpr Dims dims = Sums::shape_type::dims;
  constexpr int depth = A::shape_type::dims.columns();
  constexpr OperandLayout a_layout =
      step_layout(rows_per_block(dims), Fed<A>::is_transposed ? Major::mn : Major::k);
  constexpr OperandLayout b_layout =
      step_layout(dims.columns(), Fed<B>::is_transposed ? Major::k : Major::mn);
  static_assert(fits_in_a_step(dims),
                "This mma does not fit in shared memory. A block's rows and columns, each counted "
                "as at least 64, may add up to 384: 128 x 256 and 256 x 128 fit.");
  using SharedA = fragment::SharedOperand<trimmed(a_layout, detail::min(depth, +step_depth))>;
  using SharedB = fragment::SharedOperand<trimmed(b_layout, detail::min(depth, +step_depth))>;
  constexpr int steps_per_matrix = ceil_div(depth, step_depth);
  constexpr int steps = dims.matrices() * steps_per_matrix;

  // Past the last step come those of the next tiles along K.
  const auto step_at = [&](int number) {
    const int matrix = number % steps / steps_per_matrix;
    const int k = number / steps * depth + number % steps_per_matrix * step_depth;
    return Step{fetch_of<a_layout.major>(Fed<A>::load(a), matrix, first_row_of_block<dims>(), k),
                fetch_of<b_layout.major>(Fed<B>::load(b), matrix, 0, k)};
  };
  const Feed feed = Fed<A>::load(a).span.connection.feed;
  TEGULA_UNROLL
  for (int number = 0; number < steps; ++number) {
    const int matrix = number / steps_per_matrix;
    const auto multiply = [&](int warp, arch::SharedAddress a_start,
                              arch::SharedAddress b_start) TEGULA_INLINE_LAMBDA {
      if constexpr (Sums::layout.summer == Summer::warpgroups) {
        multiply_by_warpgroups<T>(sums, matrix, warp, SharedA{a_start}, SharedB{b_start});
      } else {
        multiply_by_warps<T>(sums, matrix, warp, SharedA{a_start}, SharedB{b_start});
      }
    };
    feed.step<T, a_layout, b_layout>(step_at(number), step_at(number + 1), multiply);
  }
}

}  // namespace tegula::tile::detail
