#pragma once

#include <tegula/device/core/gemm_params.hpp>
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
// the matrix. If it is Aligned they use cp.async, and the caller commits and waits.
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
    const int valid = detail::max(0, detail::min(width, matrix.columns - origin.column - column));
    const T* source = static_cast<const T*>(matrix.data) + batch * matrix.batch_stride +
                      (origin.row + first_row) * matrix.row_stride + origin.column + column;
    TEGULA_UNROLL
    for (int row = 0; row < layout.panel_rows(); row += rows_per_pass) {
      const bool inside = valid > 0 && origin.row + first_row + row < matrix.rows;
      arch::copy_async(tile.address({first_row + row, column}),
                       inside ? source + row * matrix.row_stride : matrix.data,
                       inside ? valid * sizeof(T) : 0);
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
