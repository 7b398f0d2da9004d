// The product of two tiles.
#pragma once

#include <tegula/device/tile/elementwise.hpp>
#include <tegula/device/tile/multiply.hpp>
#include <tegula/device/tile/view.hpp>

namespace tegula::tile {
namespace detail {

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

// From global memory through the kernel's feed, a step at a time.
template <class A, class B, class Sums>
TEGULA_DEVICE void multiply_fed(const A& a, const B& b, Sums& sums) {
  using T = Own16<typename A::element_type>;
  constexpr Dims dims = Sums::shape_type::dims;
  constexpr int depth = A::shape_type::dims.columns();
  constexpr OperandLayout a_layout =
      step_layout(rows_per_block(dims), Fed<A>::is_transposed ? Major::mn : Major::k);
  constexpr OperandLayout b_layout =
      step_layout(dims.columns(), Fed<B>::is_transposed ? Major::k : Major::mn);
  static_assert(a_layout.bytes() + b_layout.bytes() <= max_step_bytes,
                "This mma does not fit in shared memory. A block's rows and columns, each counted "
                "as at least 64, may add up to 384: 128 x 256 and 256 x 128 fit.");
  using SharedA = fragment::SharedOperand<trimmed(a_layout, detail::min(depth, +step_depth))>;
  using SharedB = fragment::SharedOperand<trimmed(b_layout, detail::min(depth, +step_depth))>;
  constexpr bool is_async = Sums::layout.summer == Summer::warpgroups;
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
      if constexpr (is_async) {
        multiply_by_warpgroups<T>(sums, matrix, warp, SharedA{a_start}, SharedB{b_start});
      } else {
        multiply_by_warps<T>(sums, matrix, warp, SharedA{a_start}, SharedB{b_start});
      }
    };
    feed.step<T, a_layout, b_layout, is_async>(step_at(number), step_at(number + 1), multiply);
  }
}

// An operand in registers, of which each block has `Rows` rows.
template <int Rows, Tile Source>
TEGULA_DEVICE auto held_with_rows(const Source& source) {
  constexpr Layout blocked =
      blocked_layout(Source::shape_type::dims, sizeof(typename Source::element_type), Rows);
  constexpr bool agrees = Source::layout.block_weights() == blocked.block_weights();
  return source.template in < agrees ? Source::layout : blocked > ();
}

// Writes a slice along K of one of an operand's matrices to shared memory.
template <int KAxis, class Source, OperandLayout Target>
TEGULA_DEVICE void stage(const Source& source, int matrix, int slice,
                         fragment::SharedOperand<Target> target) {
  constexpr Dims dims = Source::shape_type::dims;
  constexpr int matrix_size = dims.stride(batch_axis);
  constexpr int lines = Target.lines;
  if (!is_first_holder<Source::layout>(arch::thread_index())) return;
  const int first = first_element<Source::layout>();
  TEGULA_UNROLL
  for (int i = 0; i < Source::count; ++i) {
    const int element = first | spread<Source::layout.registers>(i);
    const int line = coordinate<dims, row_axis + column_axis - KAxis>(element);
    const int k = coordinate<dims, KAxis>(element);
    if (element / matrix_size == matrix && k / target.depth == slice) {
      arch::store_shared(target.address({k % target.depth, line % lines}), source.registers[i]);
    }
  }
}

// The most of K that scratch memory holds at once.
TEGULA_HOST_DEVICE constexpr int slice_depth(Dims dims, int depth, int element_bytes) {
  const int bytes = round_up(rows_per_block(dims) * element_bytes, swizzle_bytes) +
                    round_up(dims.columns() * element_bytes, swizzle_bytes);
  while (depth * bytes > Scratch::bytes) depth /= 2;
  return depth;
}

template <class T, class Sums>
TEGULA_HOST_DEVICE constexpr bool suits_tensor_cores(int depth) {
  return is_16_bit_float<T> && Sums::layout.summer != Summer::none && depth >= Atom::k;
}

// From registers through scratch memory, a slice at a time.
template <class A, class B, class Sums>
TEGULA_DEVICE void multiply_staged(const A& a, const B& b, Sums& sums) {
  using T = typename A::element_type;
  constexpr Dims dims = Sums::shape_type::dims;
  constexpr int depth = A::shape_type::dims.columns();
  constexpr int slice = slice_depth(dims, depth, sizeof(T));
  static_assert(slice > 0,
                "This mma does not fit in shared memory. A column of A and a row of B may have "
                "16 KiB together.");
  constexpr OperandLayout a_layout = {rows_per_block(dims), slice, sizeof(T), Major::mn};
  constexpr OperandLayout b_layout = {dims.columns(), slice, sizeof(T), Major::mn};
  using SharedA = fragment::SharedOperand<a_layout>;
  using SharedB = fragment::SharedOperand<b_layout>;
  constexpr int a_bytes = a_layout.bytes();
  constexpr int matrices = dims.matrices();

  const auto a_values = held_with_rows<rows_per_block(dims)>(a);
  const auto b_values = held_with_rows<depth>(b);
  if (!holds_tiles()) return;
  sums.settle();
  TEGULA_UNROLL
  for (int matrix = 0; matrix < matrices; ++matrix) {
    TEGULA_NO_UNROLL
    for (int number = 0; number < depth / slice; ++number) {
      Scratch::trade(
          [&](arch::SharedAddress start) {
            stage<column_axis>(a_values, matrix, number, SharedA{start});
            stage<row_axis>(b_values, matrix, number, SharedB{start + a_bytes});
          },
          [&](arch::SharedAddress start) {
            const SharedA shared_a{start};
            const SharedB shared_b{start + a_bytes};
            if constexpr (suits_tensor_cores<T, Sums>(slice)) {
              multiply_by_warps<Own16<T>>(sums, matrix, arch::warp_index(), shared_a, shared_b);
            } else {
              multiply_by_threads<T>(sums, matrix, shared_a, shared_b);
            }
          });
    }
  }
}

// An accumulator's values so far. Unlike a copy, it does not wait for those that are in flight.
template <class Sums, class Start>
TEGULA_DEVICE Sums continued(const Start& start) {
  if constexpr (is_same<Sums, Start>) {
    return generate<Sums>([&](int i) { return start.registers[i]; });
  } else {
    return start;
  }
}

}  // namespace detail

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

  Sums sums = detail::continued<Sums>(accumulator);
  if constexpr (detail::Fed<A>::is_possible && detail::Fed<B>::is_possible &&
                detail::suits_tensor_cores<T, Sums>(left.columns())) {
    detail::multiply_fed(a, b, sums);
  } else {
    detail::multiply_staged(a, b, sums);
  }
  return sums;
}

}  // namespace tegula::tile
