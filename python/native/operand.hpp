// An array's part in a product.
#pragma once

#include <tegula/matrix.hpp>

#include "array.hpp"

namespace tegula::python {

// `term` is an array that the epilogue reads, `saved` one that it writes, and `total` a
// reduction's.
enum class Role { a, b, out, c, gate, scale_a, scale_b, scale_gate, term, saved, total };

// The shape of a @ b, or with offsets that of the grouped product. Throws if there is none.
Shape result_shape(const Array& a, const Array& b, const Array* offsets,
                   const Array* a_rows = nullptr);

// One matrix of the array, which may be packed.
ConstMatrix matrix_of(const Array& array, DataType type, Dimension rows, Dimension columns);

// The last three dimensions, as a batch of matrices.
ConstMatrix stack_of(const Array& array, DataType type);

Matrix writable(const ConstMatrix& matrix);

// An array as a matrix, with batch dimensions before it.
struct Operand {
  // `a` and `b` say whether the result has rows and columns: a vector a is one row and a vector b
  // one column, which the result then lacks.
  Operand(Role role, const Array& array, const Array& a, const Array& b);

  bool is_output() const { return role == Role::out || role == Role::saved || role == Role::total; }

  // Whether it has an element for each of the result's, if need be by broadcasting.
  bool is_like_result() const { return is_output() || role == Role::c || role == Role::term; }

  // Counts from the innermost.
  Dimension batch(int index) const { return array.from_end(matrix_rank + index); }

  const char* name() const;

  Role role;
  Array array;  // keeps the memory alive
  int matrix_rank = 2;
  ConstMatrix matrix;
};

}  // namespace tegula::python
