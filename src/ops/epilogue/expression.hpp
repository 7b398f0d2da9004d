// An epilogue's tree, and the elements of its tensors.
#pragma once

#include <tegula/device/kernels/gemm/operations.hpp>
#include <tegula/gemm.hpp>

namespace tegula::ops {

using kernels::Term;
using Step = detail::EpilogueStep;

inline bool has_tensor(const Step& step) {
  return reads_tensor(step.term) || writes_tensor(step.term);
}

// Steps and GemmArgs keep most views as const, though an output was given to be written.
inline Matrix writable(const ConstMatrix& m) {
  return {const_cast<void*>(m.data), m.type,  m.rows,         m.columns, m.row_stride,
          m.column_stride,           m.batch, m.batch_stride, m.packing};
}

// The one that the product applies, which for a gated product has a default.
const epilogue::Expression& epilogue_of(const GemmArgs& args);

// Of an element in the product. `entry` counts groups, or else the batch.
struct Position {
  int64_t entry;
  int64_t row;
  int64_t column;
};

// An extent of 1 serves every index.
inline int64_t index_of(const ConstMatrix& matrix, const Position& at) {
  return (matrix.batch > 1 ? at.entry * matrix.batch_stride : 0) +
         (matrix.rows > 1 ? at.row * matrix.row_stride : 0) +
         (matrix.columns > 1 ? at.column * matrix.column_stride : 0);
}

// These two are for tensors in host memory.

template <class Value>
Value load(const ConstMatrix& tensor, const Position& at) {
  return detail::with_element(tensor.type, [&]<class T>(T) {
    return static_cast<Value>(static_cast<const T*>(tensor.data)[index_of(tensor, at)]);
  });
}

template <class Value>
void store(const Matrix& output, const Position& at, Value value) {
  detail::with_element(output.type, [&]<class T>(T) {
    static_cast<T*>(output.data)[index_of(output, at)] = static_cast<T>(value);
  });
}

}  // namespace tegula::ops
