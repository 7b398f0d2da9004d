// See cmake/cpu_product.cmake for how this is compiled.
#include "backends/cpu/dense.hpp"

#ifndef __clang__
// GCC 12 warns of its own AVX-512 intrinsics.
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include <Eigen/Core>

namespace tegula::backends::cpu {
namespace {

constexpr int longest_short_row = 16;
// Of a side that is too short to be worth packing.
constexpr int few_lines = 3;

template <int Order, class T>
auto mapped(const Dense<T>& x) {
  using Matrix = Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic, Eigen::Dynamic, Order>;
  using Elements = std::conditional_t<std::is_const_v<T>, const Matrix, Matrix>;
  return Eigen::Map<Elements, Eigen::Unaligned, Eigen::OuterStride<>>(x.data, x.rows, x.columns,
                                                                      x.leading);
}

template <class T, class Use>
void with_map(const Dense<T>& x, Use use) {
  x.is_row_major ? use(mapped<Eigen::RowMajor>(x)) : use(mapped<Eigen::ColMajor>(x));
}

template <class T>
void add_to_columns(const Dense<const T>& a, const Dense<const T>& b, const Dense<T>& sums) {
  if (a.is_row_major && !b.is_row_major && a.rows <= few_lines && b.columns <= few_lines) {
    mapped<Eigen::ColMajor>(sums) +=
        mapped<Eigen::RowMajor>(a).lazyProduct(mapped<Eigen::ColMajor>(b));
    return;
  }
  with_map(a, [&](const auto& left) {
    with_map(b,
             [&](const auto& right) { mapped<Eigen::ColMajor>(sums).noalias() += left * right; });
  });
}

// Eigen would spend most of its time starting a loop for each short row.
template <class T>
bool has_short_rows(const Dense<const T>& a, const Dense<const T>& b) {
  constexpr int64_t many_rows = 64;
  return a.is_row_major && a.rows >= many_rows && b.columns <= few_lines && a.columns > 0 &&
         a.columns * b.columns <= longest_short_row;
}

template <int K, class T>
void add_short_rows(const Dense<const T>& a, const Dense<const T>& b, const Dense<T>& sums) {
  if constexpr (K > 1) {
    if (a.columns < K) return add_short_rows<K - 1>(a, b, sums);
  }
  using Row = Eigen::Matrix<T, K, 1>;
  const int64_t row_stride = sums.is_row_major ? sums.leading : 1;
  for (int64_t column = 0; column < b.columns; ++column) {
    Row factors;
    with_map(b, [&](const auto& right) { factors = right.col(column); });
    T* const first = sums.data + column * (sums.is_row_major ? 1 : sums.leading);
    for (int64_t row = 0; row < a.rows; ++row)
      first[row * row_stride] += Eigen::Map<const Row>(a.data + row * a.leading).dot(factors);
  }
}

}  // namespace

template <InstructionSet Set, class T>
void add_product_with(const Dense<const T>& a, const Dense<const T>& b, const Dense<T>& sums) {
  if (has_short_rows(a, b)) return add_short_rows<longest_short_row>(a, b, sums);
  if (has_short_rows(b.transposed(), a.transposed()))
    return add_short_rows<longest_short_row>(b.transposed(), a.transposed(), sums.transposed());
  if (sums.is_row_major) return add_to_columns(b.transposed(), a.transposed(), sums.transposed());
  add_to_columns(a, b, sums);
}

constexpr InstructionSet set = InstructionSet::TEGULA_INSTRUCTION_SET;
template void add_product_with<set>(const Dense<const float>&, const Dense<const float>&,
                                    const Dense<float>&);
template void add_product_with<set>(const Dense<const double>&, const Dense<const double>&,
                                    const Dense<double>&);

}  // namespace tegula::backends::cpu
