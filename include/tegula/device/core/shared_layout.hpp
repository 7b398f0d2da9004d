// How tiles lie in shared memory. The planner, the tensor maps and the kernels all read it here.
#pragma once

#include <tegula/device/core/traits.hpp>

namespace tegula {

inline constexpr int swizzle_bytes = 128;  // the widest swizzle: one pass over the 32 banks
inline constexpr int swizzle_rows = 8;     // after which its pattern repeats
inline constexpr int vector_bytes = 16;    // the widest access, and what a swizzle moves

// Permutes the vectors in rows of 16 to 128 bytes, so that a column of them spans all banks.
TEGULA_HOST_DEVICE constexpr int swizzle(int offset, int row_bytes = swizzle_bytes) {
  return offset ^ (offset >> 3 & (row_bytes - vector_bytes));
}

// Which of an operand's dimensions is contiguous: K, or its lines (M for A, N for B).
enum class Major { k, mn };

// An operand's tile keeps the orientation it has in global memory, cut into panels 128 bytes wide.
struct OperandLayout {
  int lines;
  int depth;
  int element_bytes;
  Major major;
  // Rows that end each panel and are not part of the tile.
  int spare_rows = 0;

  TEGULA_HOST_DEVICE constexpr int panel_columns() const { return swizzle_bytes / element_bytes; }

  TEGULA_HOST_DEVICE constexpr int panel_rows() const { return major == Major::k ? lines : depth; }

  TEGULA_HOST_DEVICE constexpr int panel_bytes() const {
    return (panel_rows() + spare_rows) * swizzle_bytes;
  }

  TEGULA_HOST_DEVICE constexpr int panels() const {
    return detail::ceil_div(major == Major::k ? depth : lines, panel_columns());
  }

  TEGULA_HOST_DEVICE constexpr int bytes() const { return panels() * panel_bytes(); }

  // The row and column in memory of the element at (line, k).
  TEGULA_HOST_DEVICE constexpr Coordinate in_memory(int line, int k) const {
    return major == Major::k ? Coordinate{line, k} : Coordinate{k, line};
  }

  // Before the swizzle.
  TEGULA_HOST_DEVICE constexpr int offset(Coordinate at) const {
    const uint32_t byte = at.column * element_bytes;
    return static_cast<int>(byte / swizzle_bytes * panel_bytes() + byte % swizzle_bytes) +
           at.row * swizzle_bytes;
  }
};

inline constexpr int wgmma_rows = 64;
inline constexpr int wgmma_warp_rows = wgmma_rows / 4;
inline constexpr int tensor_memory_lanes = 128;
inline constexpr int warpgroup_threads = 128;

// A float is split into a high and a low tf32 part, which are stored in alternate runs this long.
inline constexpr int split_run = 16;
// The parts are those of half the float, since the largest floats would round up to infinity.
inline constexpr float split_scale = 0.5F;

// Promoted sums pass through registers of their own, so a wide accumulator goes in two halves.
TEGULA_HOST_DEVICE constexpr int promoted_columns(int accumulator_columns) {
  return accumulator_columns > 192 ? accumulator_columns / 2 : accumulator_columns;
}

// A warpgroup's results leave in chunks: a slab of rows of its accumulator by a span of columns.
// A chunk is staged the way D lies in memory, in panels one TMA box wide.
struct StagingLayout {
  int accumulator_columns;
  int element_bytes;
  // The accumulator's rows are D's columns.
  bool transposed;
  int span_bytes = swizzle_bytes;  // 128, 64 or 32
  int chunk_rows = wgmma_rows;

  TEGULA_HOST_DEVICE constexpr int chunk_columns() const {
    return detail::min(accumulator_columns, span_bytes / element_bytes);
  }

  // The largest power of two that fills every chunk, so that no box reaches into the next tile.
  TEGULA_HOST_DEVICE constexpr int box_span() const {
    return detail::min(accumulator_columns & -accumulator_columns, span_bytes / element_bytes);
  }

  TEGULA_HOST_DEVICE constexpr int box_rows() const { return transposed ? box_span() : chunk_rows; }

  TEGULA_HOST_DEVICE constexpr int box_columns() const {
    return transposed ? detail::min(chunk_rows, swizzle_bytes / element_bytes) : box_span();
  }

  TEGULA_HOST_DEVICE constexpr int row_bytes() const { return box_columns() * element_bytes; }

  TEGULA_HOST_DEVICE constexpr int chunk_bytes() const {
    return chunk_rows * chunk_columns() * element_bytes;
  }

  // One chunk is written while the one before it leaves.
  TEGULA_HOST_DEVICE constexpr int bytes() const { return 2 * chunk_bytes(); }

  // Of an element at D's row and column within the chunk.
  TEGULA_HOST_DEVICE constexpr int offset(Coordinate at) const {
    const int panel_bytes = (transposed ? chunk_columns() : chunk_rows) * row_bytes();
    const uint32_t byte = at.column * element_bytes;
    const auto in_panel = static_cast<int>(at.row * row_bytes() + byte % row_bytes());
    return static_cast<int>(byte / row_bytes()) * panel_bytes + swizzle(in_panel, row_bytes());
  }
};

// The staging of an epilogue that reads matrices. Each buffer holds a chunk of every input, and
// then of the outputs. Of three outputs, the last waits for the first one's place.
struct ExchangeRing {
  int inputs;
  int outputs;
  int buffers;

  TEGULA_HOST_DEVICE constexpr int width() const {
    return detail::max(inputs, detail::min(outputs, 2));
  }

  TEGULA_HOST_DEVICE constexpr int chunks() const { return buffers * width(); }
};

// One warp's sums, row-major, on their way to D.
struct StagedSumsLayout {
  int rows;
  int columns;

  static constexpr int lanes = 32;

  // Rows that lie so far apart spread over the banks.
  TEGULA_HOST_DEVICE constexpr int pitch() const {
    return columns % 16 == 0 ? columns + 8 : columns;
  }

  TEGULA_HOST_DEVICE constexpr int sums() const { return rows * pitch(); }

  // Along a row, when each takes `width` sums.
  TEGULA_HOST_DEVICE constexpr int lanes_across(int width) const {
    int count = 1;
    while (count < lanes && count * width < columns) count *= 2;
    return count;
  }
};

// One block's share of a tile's sums, when K is split: row-major floats, in shared or global
// memory.
struct PartialLayout {
  int rows;
  int columns;
  int pitch;

  TEGULA_HOST_DEVICE constexpr int floats() const { return rows * pitch; }
};

}  // namespace tegula
