// Matrices in global memory, and places in them.
#pragma once

#include <tegula/device/core/traits.hpp>

namespace tegula {

// A batch of matrices in global memory. Strides count elements.
template <class Void>
struct GlobalMatrix {
  Void* data;
  int rows;
  int columns;
  int64_t row_stride;
  int64_t column_stride;
  int64_t batch_stride;

  template <class T>
  TEGULA_HOST_DEVICE T* address(int batch, int row, int column) const {
    return static_cast<T*>(data) + batch * batch_stride + row * row_stride + column * column_stride;
  }

  TEGULA_HOST_DEVICE GlobalMatrix transposed() const {
    return {data, columns, rows, column_stride, row_stride, batch_stride};
  }
};

// Where a tile starts in a batch of matrices.
struct TileOrigin {
  int batch;
  int row;
  int column;
  int end_row = 0;  // no row from this one on is stored
};

// The height of a tensor map whose end can be moved: see pipeline/ragged.hpp.
inline constexpr int ragged_rows = 1 << 30;

}  // namespace tegula
