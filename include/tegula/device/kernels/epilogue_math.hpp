// The arithmetic that follows the sums. The kernels and the CPU both use it.
#pragma once

#include <tegula/device/arch/convert.hpp>

namespace tegula::kernels {

// The type in which an element of D is worked out before it is rounded to T.
template <class T>
using Scaled =
    detail::conditional<detail::is_same<T, double> || detail::is_same<T, int32_t>, T, float>;

// alpha * sum + beta * c. Integers wrap around.
template <bool ReadsC, class T>
TEGULA_DEVICE T scale(T alpha, T sum, T beta, T c) {
  if constexpr (detail::is_same<T, int32_t>) {
    return static_cast<T>(static_cast<uint32_t>(alpha) * sum +
                          (ReadsC ? static_cast<uint32_t>(beta) * c : 0));
  } else {
    return ReadsC ? arch::fma(alpha, sum, beta * c) : alpha * sum;
  }
}

}  // namespace tegula::kernels
