// The host's matrix product, compiled once for each instruction set.
#pragma once

#include <cstdint>

namespace tegula::backends::cpu {

// One of the strides is 1, as that of a side of 1 may be. The members are always
// inlined, or the linker might take one instruction set's for another's.
template <class T>
struct Dense {
  T* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
  int64_t batch_stride = 0;

  [[gnu::always_inline]] T& operator()(int64_t row, int64_t column) const {
    return data[row * row_stride + column * column_stride];
  }

  [[gnu::always_inline]] Dense part(int64_t row, int64_t column, int64_t part_rows,
                                    int64_t part_columns) const {
    return {&(*this)(row, column), part_rows,   part_columns, row_stride,
            column_stride,         batch_stride};
  }

  [[gnu::always_inline]] Dense transposed() const {
    return {data, columns, rows, column_stride, row_stride, batch_stride};
  }
};

// d = a b, or d += a b, for each matrix of a batch. No side is empty.
template <class T>
struct DenseProduct {
  Dense<const T> a;
  Dense<const T> b;
  Dense<T> d;
  bool adds = true;
  int64_t batch = 1;

  [[gnu::always_inline]] DenseProduct transposed() const {
    return {b.transposed(), a.transposed(), d.transposed(), adds, batch};
  }

  // That of a part of D.
  [[gnu::always_inline]] DenseProduct part(int64_t row, int64_t column, int64_t rows,
                                           int64_t columns) const {
    return {a.part(row, 0, rows, a.columns), b.part(0, column, b.rows, columns),
            d.part(row, column, rows, columns), adds, batch};
  }

  [[gnu::always_inline]] DenseProduct along_k(int64_t first, int64_t depth) const {
    return {a.part(0, first, a.rows, depth), b.part(first, 0, depth, b.columns), d, adds, batch};
  }

  [[gnu::always_inline]] DenseProduct entry(int64_t index) const {
    DenseProduct one = {a, b, d, adds};
    one.a.data += index * a.batch_stride;
    one.b.data += index * b.batch_stride;
    one.d.data += index * d.batch_stride;
    return one;
  }
};

enum class InstructionSet { baseline, avx2, avx512 };

inline bool has(InstructionSet set) {
#ifdef __x86_64__
  if (set == InstructionSet::avx512) return __builtin_cpu_supports("avx512dq");
  if (set == InstructionSet::avx2)
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#endif
  return set == InstructionSet::baseline;
}

// Only for a processor that has the set.
template <InstructionSet Set, class T>
void multiply_with(const DenseProduct<T>& product);

// On the calling thread, with the widest instructions that this processor has, up to `widest`.
template <class T>
void multiply(const DenseProduct<T>& product,
              [[maybe_unused]] InstructionSet widest = InstructionSet::avx512) {
  using enum InstructionSet;
#ifdef __x86_64__
  if (widest >= avx512 && has(avx512)) return multiply_with<avx512>(product);
  if (widest >= avx2 && has(avx2)) return multiply_with<avx2>(product);
#endif
  multiply_with<baseline>(product);
}

}  // namespace tegula::backends::cpu
