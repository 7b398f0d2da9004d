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
  } else {
    TEGULA_NO_UNROLL
    for (int row = first_row; row < layout.panel_rows(); row += rows_per_pass) {
      arch::store_shared(
          tile.address({row, column}),
          gather_vector<T>(matrix, batch, {origin.row + row, origin.column + column}));
    }
  }
}

}  // namespace tegula::pipeline
