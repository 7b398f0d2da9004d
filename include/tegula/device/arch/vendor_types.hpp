// The types that kernels take from their vendor's headers.
#pragma once

#include <tegula/device/arch/convert.hpp>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
struct __half;
struct __nv_bfloat16;
struct __hip_bfloat16;

// With no vendor's header in reach, these stand in for the 16-bit types that it would bring.
#if defined(TEGULA_FREESTANDING) && !defined(__CUDA_FP16_H__)
#define TEGULA_STANDS_IN_FOR_VENDOR 1

namespace tegula::detail {

// The vendor's types take one in braces too.
template <class T>
concept Double = is_same<T, double>;

}  // namespace tegula::detail

#ifndef __HIPCC_RTC__  // which has its own
struct __half : tegula::half_t {
  using tegula::half_t::half_t;

  TEGULA_DEVICE __half(tegula::detail::Double auto value)
      : tegula::half_t(static_cast<float>(value)) {}
};

TEGULA_DEVICE __half __float2half(float value) { return value; }

TEGULA_DEVICE float __half2float(__half value) { return value; }
#endif

struct __nv_bfloat16 : tegula::bfloat16_t {
  using tegula::bfloat16_t::bfloat16_t;

  TEGULA_DEVICE __nv_bfloat16(tegula::detail::Double auto value)
      : tegula::bfloat16_t(static_cast<float>(value)) {}
};

TEGULA_DEVICE __nv_bfloat16 __float2bfloat16(float value) { return value; }

TEGULA_DEVICE float __bfloat162float(__nv_bfloat16 value) { return value; }

// The 64-bit names are left out, since a kernel's own typedef may well say long long.
using tegula::int16_t;
using tegula::int32_t;
using tegula::int8_t;
using tegula::uint16_t;
using tegula::uint32_t;
using tegula::uint8_t;

#endif
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
