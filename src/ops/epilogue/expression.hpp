// An epilogue's tree, and where the elements of its tensors lie.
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

}  // namespace tegula::ops
