// See cmake/cpu_product.cmake for how this is compiled.
#include "backends/cpu/dense.hpp"

#ifndef __clang__
// GCC 12 warns of its own AVX-512 intrinsics.
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include <Eigen/Core>

#include "backends/cpu/each_set/narrow.hpp"

namespace tegula::backends::cpu {
namespace {

// Packing pays once each operand is used often, and neither stays in the second cache. An A that is
// read across its lines falls out of that sooner.
template <class T>
bool is_worth_packing(const DenseProduct<T>& x) {
  constexpr int64_t long_side = 96;
  const int64_t cached_elements = ((x.a.column_stride == 1 ? 768 : 256) << 10) / sizeof(T);
  const int64_t side = x.d.rows < x.d.columns ? x.d.rows : x.d.columns;
  return side >= long_side && side * x.a.columns > cached_elements;
}

template <int Order, class T>
auto mapped(const Dense<T>& x) {
  using Matrix = Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic, Eigen::Dynamic, Order>;
  using Elements = std::conditional_t<std::is_const_v<T>, const Matrix, Matrix>;
  return Eigen::Map<Elements, Eigen::Unaligned, Eigen::OuterStride<>>(
      x.data, x.rows, x.columns, Order == Eigen::RowMajor ? x.row_stride : x.column_stride);
}

template <class T, class Use>
void with_map(const Dense<T>& x, Use use) {
  x.column_stride == 1 ? use(mapped<Eigen::RowMajor>(x)) : use(mapped<Eigen::ColMajor>(x));
}

template <class T>
void multiply_by_eigen(const DenseProduct<T>& x) {
  if (x.d.row_stride != 1) return multiply_by_eigen(x.transposed());
  auto d = mapped<Eigen::ColMajor>(x.d);
  if (!x.adds) d.setZero();
  with_map(x.a,
           [&](const auto& a) { with_map(x.b, [&](const auto& b) { d.noalias() += a * b; }); });
}

}  // namespace

template <InstructionSet Set, class T>
void multiply_with(const DenseProduct<T>& product) {
  if (!is_worth_packing(product))
    return TEGULA_INSTRUCTION_SET::NarrowProduct<T>::multiply(product);
  for (int64_t entry = 0; entry < product.batch; ++entry) multiply_by_eigen(product.entry(entry));
}

constexpr InstructionSet set = InstructionSet::TEGULA_INSTRUCTION_SET;
template void multiply_with<set>(const DenseProduct<float>&);
template void multiply_with<set>(const DenseProduct<double>&);

}  // namespace tegula::backends::cpu
