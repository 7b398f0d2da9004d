// How a feed cuts one operand of mma into steps. A step has 128 bytes of K, of one matrix.
#pragma once

#include <tegula/device/tile/deferred.hpp>

namespace tegula::tile::detail {

// An operand takes whole boxes, however few of their lines it uses.
TEGULA_HOST_DEVICE constexpr OperandLayout step_layout(int lines, int element_bytes, Major major) {
  const int depth = swizzle_bytes / element_bytes;
  const int unit = major == Major::k ? box_rows : detail::max(depth, +box_rows);
  return {round_up(lines, unit), depth, element_bytes, major};
}

// The first `depth` of K in a step's operand.
TEGULA_HOST_DEVICE constexpr OperandLayout trimmed(OperandLayout layout, int depth) {
  layout.spare_rows = layout.major == Major::mn ? layout.depth - depth : 0;
  layout.depth = depth;
  return layout;
}

// Whether the tile's columns are neighbours, in memory or else in the threads' registers.
template <Tile Source>
TEGULA_HOST_DEVICE constexpr bool lies_along_rows() {
  if constexpr (Deferred<Source>) return !Source::is_transposed;
  return Source::layout.follows_rows(Source::shape_type::dims);
}

// With NeedsKMajor, the instruction cannot read the other orientation.
template <Tile Source, bool IsB, bool NeedsKMajor>
struct StepOperand {
  using T = typename Source::element_type;
  static constexpr Dims dims = Source::shape_type::dims;
  static constexpr int lines = IsB ? dims.columns() : rows_per_block(dims);
  static constexpr int whole_depth = IsB ? dims.rows() : dims.columns();
  static constexpr int depth = detail::min<int>(whole_depth, swizzle_bytes / sizeof(T));
  static constexpr int steps = whole_depth / depth;

  static constexpr bool lies_k_major = lies_along_rows<Source>() != IsB;
  static constexpr bool is_turned = NeedsKMajor && !lies_k_major;
  static constexpr Major major = lies_k_major || is_turned ? Major::k : Major::mn;
  static constexpr OperandLayout layout = step_layout(lines, sizeof(T), major);
  static constexpr int bytes = layout.bytes();
  using Shared = fragment::SharedOperand<trimmed(layout, depth)>;

  // Whether it may go straight from global to shared memory.
  static constexpr bool may_be_fetched = Deferred<Source> && !is_turned;

  // A step's place and size in the tile, as it lies in shared memory.

  TEGULA_DEVICE static Coordinate start_of(int step, int line = first_line()) {
    constexpr OperandLayout own = layout;
    return own.in_memory(line, step * depth);
  }

  TEGULA_DEVICE static constexpr Coordinate size() {
    constexpr OperandLayout own = layout;
    return own.in_memory(lines, depth);
  }

  TEGULA_DEVICE static int first_line() { return IsB ? 0 : first_row_of_block<dims>(); }
};

template <class A, class B>
inline constexpr bool fits_in_a_step = A::bytes + B::bytes <= max_step_bytes;

}  // namespace tegula::tile::detail
