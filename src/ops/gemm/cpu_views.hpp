// Parts of a product's matrices, as the CPU's loops take them.
#pragma once

#include <optional>

#include "backends/cpu/dense.hpp"
#include "ops/epilogue/expression.hpp"
#include "ops/gemm/cpu_blocks.hpp"

namespace tegula::ops {

// A rectangle of one matrix of a batch.
struct Part {
  int64_t entry;
  Range rows;
  Range columns;

  Position at(int64_t row, int64_t column) const {
    return {entry, rows.begin + row, columns.begin + column};
  }
};

template <class T, class Void>
T& element(const BasicMatrix<Void>& matrix, const Position& at) {
  return static_cast<T*>(matrix.data)[index_of(matrix, at)];
}

// Of elements in a row.
struct Run {
  Position first;
  int64_t size;
};

template <class Value>
void load_run(const ConstMatrix& tensor, const Run& run, Value* values) {
  detail::with_element(tensor.type, [&]<class T>(T) {
    const T* const first = static_cast<const T*>(tensor.data) + index_of(tensor, run.first);
    const int64_t stride = tensor.columns > 1 ? tensor.column_stride : 0;
    for (int64_t i = 0; i < run.size; ++i) values[i] = static_cast<Value>(first[i * stride]);
  });
}

template <class Value>
void store_run(const Matrix& output, const Run& run, const Value* values) {
  detail::with_element(output.type, [&]<class T>(T) {
    T* const first = static_cast<T*>(output.data) + index_of(output, run.first);
    const int64_t stride = output.column_stride;
    for (int64_t i = 0; i < run.size; ++i) first[i * stride] = static_cast<T>(values[i]);
  });
}

// The part where it lies, if its elements are T's, and are one line or adjacent one way.
template <class T, class Void>
std::optional<backends::cpu::Dense<T>> in_place(const BasicMatrix<Void>& matrix, const Part& part) {
  const int64_t rows = part.rows.size();
  const int64_t columns = part.columns.size();
  const bool is_dense = rows == 1 || columns == 1 ||
                        (matrix.column_stride == 1 && matrix.row_stride >= columns) ||
                        (matrix.row_stride == 1 && matrix.column_stride >= rows);
  if (matrix.type != data_type_of<std::remove_const_t<T>> || !is_dense) return std::nullopt;
  return {{&element<T>(matrix, part.at(0, 0)), rows, columns, rows > 1 ? matrix.row_stride : 1,
           columns > 1 ? matrix.column_stride : 1, matrix.batch > 1 ? matrix.batch_stride : 0}};
}

}  // namespace tegula::ops
