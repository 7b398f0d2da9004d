// Views of matrices, with type, extents and strides known at run time.
#pragma once

#include <cstdint>
#include <type_traits>

#include <tegula/types.hpp>

namespace tegula {

// Element (i, j) of batch entry b is data[b * batch_stride + i * row_stride + j * column_stride].
// Strides count elements. They may be zero or negative, as long as an output does not overlap.
template <class Void>
struct BasicMatrix {
  Void* data = nullptr;
  DataType type = DataType::f32;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
  int64_t batch = 1;
  int64_t batch_stride = 0;
  // For packed weights, whose strides are private: see <tegula/weights.hpp>.
  Packing packing = {};

  // The view of `count` such matrices, `stride` elements apart. Stride 0 repeats this one.
  constexpr BasicMatrix batched(int64_t count, int64_t stride) const {
    return {data, type, rows, columns, row_stride, column_stride, count, stride, packing};
  }

  constexpr BasicMatrix transposed() const {
    return {data, type, columns, rows, column_stride, row_stride, batch, batch_stride, packing};
  }

  // A template, since nvcc warns of an operator that converts ConstMatrix to itself.
  template <class Const>
  constexpr operator BasicMatrix<Const>() const requires std::is_const_v<Const> {
    return {data, type, rows, columns, row_stride, column_stride, batch, batch_stride, packing};
  }

  bool operator==(const BasicMatrix&) const = default;
};

using Matrix = BasicMatrix<void>;
using ConstMatrix = BasicMatrix<const void>;

template <class T>
using MatrixOf = std::conditional_t<std::is_const_v<T>, ConstMatrix, Matrix>;

// `leading` is the distance between rows, in elements.
template <ElementType T>
constexpr MatrixOf<T> row_major(T* data, int64_t rows, int64_t columns, int64_t leading) {
  return {data, data_type_of<T>, rows, columns, leading, 1};
}

template <ElementType T>
constexpr MatrixOf<T> row_major(T* data, int64_t rows, int64_t columns) {
  return row_major(data, rows, columns, columns);
}

// `leading` is the distance between columns, in elements.
template <ElementType T>
constexpr MatrixOf<T> col_major(T* data, int64_t rows, int64_t columns, int64_t leading) {
  return {data, data_type_of<T>, rows, columns, 1, leading};
}

template <ElementType T>
constexpr MatrixOf<T> col_major(T* data, int64_t rows, int64_t columns) {
  return col_major(data, rows, columns, rows);
}

}  // namespace tegula
