// The host's matrix product, compiled once for each instruction set.
#pragma once

#include <cstdint>

namespace tegula::backends::cpu {

// Rows, or columns, of adjacent elements, `leading` elements apart.
template <class T>
struct Dense {
  T* data;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  bool is_row_major;

  Dense transposed() const { return {data, columns, rows, leading, !is_row_major}; }
};

enum class InstructionSet { baseline, avx2, avx512 };

// Only for a processor that has the set.
template <InstructionSet Set, class T>
void add_product_with(const Dense<const T>& a, const Dense<const T>& b, const Dense<T>& sums);

// sums += a b, on the calling thread, with the widest instructions that this processor has.
template <class T>
void add_product(const Dense<const T>& a, const Dense<const T>& b, const Dense<T>& sums) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512dq"))
    return add_product_with<InstructionSet::avx512>(a, b, sums);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return add_product_with<InstructionSet::avx2>(a, b, sums);
#endif
  add_product_with<InstructionSet::baseline>(a, b, sums);
}

}  // namespace tegula::backends::cpu
