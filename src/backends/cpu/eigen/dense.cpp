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
  with_map(a, [&](const auto& left) {
    with_map(b,
             [&](const auto& right) { mapped<Eigen::ColMajor>(sums).noalias() += left * right; });
  });
}

}  // namespace

template <InstructionSet Set, class T>
void add_product_with(const Dense<const T>& a, const Dense<const T>& b, const Dense<T>& sums) {
  if (sums.is_row_major) return add_to_columns(b.transposed(), a.transposed(), sums.transposed());
  add_to_columns(a, b, sums);
}

constexpr InstructionSet set = InstructionSet::TEGULA_INSTRUCTION_SET;
template void add_product_with<set>(const Dense<const float>&, const Dense<const float>&,
                                    const Dense<float>&);
template void add_product_with<set>(const Dense<const double>&, const Dense<const double>&,
                                    const Dense<double>&);

}  // namespace tegula::backends::cpu
