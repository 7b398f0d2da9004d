#pragma once

#include <tegula/device/core/global_matrix.hpp>
#include <tegula/device/fragment/shared_operand.hpp>

namespace tegula::pipeline {

// Reads 16 bytes of a row, element by element, with zeros outside the matrix.
template <class T>
TEGULA_DEVICE auto gather_vector(const GlobalMatrix<const void>& matrix, int batch, Coordinate at) {
  Vector<T, vector_bytes / sizeof(T)> values = {};
  TEGULA_UNROLL
  for (int i = 0; i < static_cast<int>(vector_bytes / sizeof(T)); ++i) {
    if (at.row < matrix.rows && at.column + i < matrix.columns) {
      values[i] = arch::load_global(matrix.address<const T>(batch, at.row, at.column + i));
    }
  }
  return values;
}

// For elements of 4 or 8 bytes at any alignment, by a cp.async for each.
template <class T, int Threads, OperandLayout Layout>
TEGULA_DEVICE void copy_elements(fragment::SharedOperand<Layout> tile,
                                 const GlobalMatrix<const void>& matrix, int batch,
                                 Coordinate origin) {
  constexpr OperandLayout layout = Layout;
  constexpr int width = layout.panel_columns();
  constexpr int rows_per_pass = Threads / width;
  static_assert(layout.panel_rows() % rows_per_pass == 0);
  const uint32_t thread = arch::thread_index();
  const Coordinate own = {static_cast<int>(thread / width), static_cast<int>(thread % width)};
  // Only a K-major operand, which has one panel, may have strided rows.
  const T* source =
      matrix.address<const T>(batch, origin.row + own.row, origin.column + own.column);
  const auto copy_where = [&](auto is_inside) {
    TEGULA_UNROLL
    for (int row = 0; row < layout.panel_rows(); row += rows_per_pass) {
      const int phase = row % swizzle_rows;
      const arch::SharedAddress target =
          tile.address({own.row + phase, own.column}) + (row - phase) * swizzle_bytes;
      TEGULA_UNROLL
      for (int panel = 0; panel < layout.panels(); ++panel) {
        arch::copy_async<sizeof(T)>(target + panel * layout.panel_bytes(), source + panel * width,
                                    is_inside(row, panel * width));
      }
      source += rows_per_pass * matrix.row_stride;
    }
  };
  const Coordinate left = {matrix.rows - origin.row, matrix.columns - origin.column};
  if (left.row >= layout.panel_rows() && left.column >= layout.panels() * width) {
    copy_where([](int, int) { return true; });
  } else {
    copy_where([&](int row, int column) {
      return row < left.row - own.row && column < left.column - own.column;
    });
  }
}

// All of a block's threads load the tile whose first element is at (line, k), with zeros outside
// the matrix. They may use cp.async, so the caller commits and waits.
template <class T, int Threads, bool Aligned, OperandLayout Layout>
TEGULA_DEVICE void copy_tile(fragment::SharedOperand<Layout> tile,
                             const GlobalMatrix<const void>& matrix, int batch, int line, int k) {
  constexpr OperandLayout layout = Layout;
  constexpr int width = vector_bytes / sizeof(T);
  constexpr uint32_t threads_per_row = layout.panels() * layout.panel_columns() / width;
  constexpr int rows_per_pass = Threads / threads_per_row;
  static_assert(!Aligned || layout.panel_rows() % rows_per_pass == 0,
                "The threads must cover the tile evenly.");

  const Coordinate origin = layout.in_memory(line, k);
  const int first_row = arch::thread_index() / threads_per_row;
  const int column = arch::thread_index() % threads_per_row * width;

  if constexpr (Aligned) {
    const T* source = static_cast<const T*>(matrix.data) + batch * matrix.batch_stride +
                      (origin.row + first_row) * matrix.row_stride + origin.column + column;
    const Coordinate left = {matrix.rows - origin.row, matrix.columns - origin.column};
    if (left.column >= int{threads_per_row * width} || left.column % width == 0) {
      const int rows = column < left.column ? left.row - first_row : 0;
      TEGULA_UNROLL
      for (int row = 0; row < layout.panel_rows(); row += rows_per_pass) {
        // The swizzle repeats, so most targets are a constant apart.
        const int phase = row % swizzle_rows;
        arch::copy_async<vector_bytes>(
            tile.address({first_row + phase, column}) + (row - phase) * swizzle_bytes, source,
            row < rows);
        source += rows_per_pass * matrix.row_stride;
      }
    } else {
      // The matrix ends inside a vector. Unrolled, ptxas would turn both branches into predicates,
      // and every step would issue both.
      const int bytes = detail::clamp(left.column - column, 0, width) * sizeof(T);
      TEGULA_NO_UNROLL
      for (int row = first_row; row < layout.panel_rows(); row += rows_per_pass) {
        arch::copy_async(tile.address({row, column}), source, row < left.row ? bytes : 0);
        source += rows_per_pass * matrix.row_stride;
      }
    }
  } else if constexpr (sizeof(T) >= sizeof(uint32_t)) {
    copy_elements<T, Threads>(tile, matrix, batch, origin);
  } else {
    TEGULA_NO_UNROLL
    for (int row = first_row; row < layout.panel_rows(); row += rows_per_pass) {
      arch::store_shared(
          tile.address({row, column}),
          gather_vector<T>(matrix, batch, {origin.row + row, origin.column + column}));
    }
  }
}

// The same, from a K-major matrix to an MN-major tile, by a cp.async for each element. A warp takes
// eight neighbours in each of four lines, which fill whole sectors and reach all banks.
template <class T, int Threads, bool Aligned, OperandLayout Layout>
TEGULA_DEVICE void copy_transposed(fragment::SharedOperand<Layout> tile,
                                   const GlobalMatrix<const void>& matrix, int batch, int line,
                                   int k) {
  constexpr int lines_per_pass = Threads / swizzle_rows;
  static_assert(Layout.major == Major::mn && Layout.lines % lines_per_pass == 0);

  const uint32_t thread = arch::thread_index();
  const auto own_line = static_cast<int>(thread / swizzle_rows);
  const auto own_k = static_cast<int>(thread % swizzle_rows);
  const int64_t k_stride = Aligned ? 1 : matrix.column_stride;
  const T* source = static_cast<const T*>(matrix.data) + batch * matrix.batch_stride +
                    (line + own_line) * matrix.row_stride + (k + own_k) * k_stride;
  const arch::SharedAddress first = tile.address({own_k, own_line});
  const auto copy_where = [&](auto is_inside) {
    TEGULA_UNROLL
    for (int below = 0; below < Layout.lines; below += lines_per_pass) {
      TEGULA_UNROLL
      for (int along = 0; along < Layout.depth; along += swizzle_rows) {
        arch::copy_async<sizeof(T)>(tile.past(first, below, along), source + along * k_stride,
                                    is_inside(below, along));
      }
      source += lines_per_pass * matrix.row_stride;
    }
  };
  const Coordinate left = {matrix.rows - line, matrix.columns - k};
  if (left.row >= Layout.lines && left.column >= Layout.depth) {
    copy_where([](int, int) { return true; });
  } else {
    copy_where([&](int below, int along) {
      return below < left.row - own_line && along < left.column - own_k;
    });
  }
}

}  // namespace tegula::pipeline
