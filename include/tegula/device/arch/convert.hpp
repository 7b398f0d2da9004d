// Conversions between float and the small formats, by instruction where there is one.
#pragma once

#include <tegula/device/core/numbers.hpp>

namespace tegula::arch {

template <class Format>
TEGULA_DEVICE typename Format::Bits encode(float value) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(typename Format::Bits) == 2) {
    uint16_t bits;
    if constexpr (detail::is_same<Format, detail::HalfFormat>) {
      asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    } else {
      asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    }
    return bits;
  } else if constexpr (__CUDA_ARCH__ >= 890 && detail::is_same<Format, detail::E4m3Format>) {
    // The high byte must be 0: ptxas 13.0 may drop the mask that would clear it.
    uint16_t pair;
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, 0f00000000, %1;" : "=h"(pair) : "f"(value));
    return pair;
  } else if constexpr (__CUDA_ARCH__ >= 890 && detail::is_same<Format, detail::E5m2Format>) {
    uint16_t pair;
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, 0f00000000, %1;" : "=h"(pair) : "f"(value));
    return pair;
  } else
#elif defined(__HIP_DEVICE_COMPILE__)
  if constexpr (detail::is_same<Format, detail::HalfFormat>) {
    return detail::bit_cast<uint16_t>(static_cast<_Float16>(value));
  } else
#endif
    return Format::encode(value);
}

template <class Format>
TEGULA_DEVICE float decode(typename Format::Bits bits) {
  if constexpr (detail::is_same<Format, detail::BfloatFormat>) {
    return detail::bit_cast<float>(static_cast<uint32_t>(bits) << 16);
#ifdef __CUDA_ARCH__
  } else if constexpr (detail::is_same<Format, detail::HalfFormat>) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  } else if constexpr (__CUDA_ARCH__ >= 890 && detail::is_same<Format, detail::E4m3Format>) {
    uint32_t pair;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(static_cast<uint16_t>(bits)));
    return decode<detail::HalfFormat>(static_cast<uint16_t>(pair));
#elif defined(__HIP_DEVICE_COMPILE__)
  } else if constexpr (detail::is_same<Format, detail::HalfFormat>) {
    return detail::bit_cast<_Float16>(bits);
#endif
  } else if constexpr (detail::is_same<Format, detail::E5m2Format>) {
    // It is a half's upper byte. The general form takes so many registers that kernels spill.
    return decode<detail::HalfFormat>(bits << 8);
  } else {
    return Format::decode(bits);
  }
}

// Two 16-bit values in one register, the first in its low half.
template <class T>
TEGULA_DEVICE uint32_t pack(float first, float second) {
  static_assert(sizeof(T) == 2, "pack takes half_t or bfloat16_t.");
#ifdef __CUDA_ARCH__
  uint32_t pair;
  if constexpr (detail::is_same<T, half_t>) {
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  }
  return pair;
#else
  return T(first).bits | static_cast<uint32_t>(T(second).bits) << 16;
#endif
}

// a * b + c with one rounding. Spelled out, so that no compiler's choice changes a result's bits.
TEGULA_DEVICE float fma(float a, float b, float c) {
#ifdef __CUDA_ARCH__
  return __fmaf_rn(a, b, c);
#else
  return __builtin_fmaf(a, b, c);
#endif
}

TEGULA_DEVICE double fma(double a, double b, double c) {
#ifdef __CUDA_ARCH__
  return __fma_rn(a, b, c);
#else
  return __builtin_fma(a, b, c);
#endif
}

// a + b, which the compiler will not fuse with a multiplication before it.
template <class T>
TEGULA_HOST_DEVICE T unfused_add(T a, T b) {
#if defined(__CUDA_ARCH__)
  if constexpr (detail::is_same<T, float>) return __fadd_rn(a, b);
  return __dadd_rn(a, b);
#else
#ifdef __clang__
#pragma clang fp contract(off)
#endif
  return a + b;
#endif
}

// The nearest tf32 value, with ties away from zero. The tensor cores would cut the low bits off.
TEGULA_DEVICE float round_to_tf32(float value) {
  constexpr uint32_t dropped = 0x1fff;
  constexpr uint32_t quiet_nan = 0x7fc00000;
  const auto bits = detail::bit_cast<uint32_t>(value);
  return detail::bit_cast<float>(value == value ? (bits + dropped / 2 + 1) & ~dropped : quiet_nan);
}

// Adds half of tf32's last place, so that the tensor cores' cut leaves the nearest value. It takes
// half the instructions of round_to_tf32. Infinities and NaNs stay what they are.
TEGULA_DEVICE float ready_for_tf32(float value) {
  constexpr uint32_t sign_and_exponent = 0xff800000;
  const auto power = detail::bit_cast<float>(detail::bit_cast<uint32_t>(value) & sign_and_exponent);
  return fma(power, 0x1p-11F, value);
}

}  // namespace tegula::arch
