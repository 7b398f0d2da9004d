// Work on two 16-bit numbers in one register, the first in its low half.
#pragma once

#include <tegula/device/arch/convert.hpp>

namespace tegula::arch {

// a * b + c in each half.
template <class T>
TEGULA_DEVICE uint32_t fma_pairs(uint32_t a, uint32_t b, uint32_t c) {
#ifdef __CUDA_ARCH__
  uint32_t d;
  if constexpr (detail::is_same<T, half_t>) {
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(d) : "r"(a), "r"(b), "r"(c));
  } else {
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(d) : "r"(a), "r"(b), "r"(c));
  }
  return d;
#else
  const auto x = detail::bit_cast<Vector<T, 2> >(a);
  const auto y = detail::bit_cast<Vector<T, 2> >(b);
  const auto z = detail::bit_cast<Vector<T, 2> >(c);
  return pack<T>(fma(float{x[0]}, float{y[0]}, float{z[0]}),
                 fma(float{x[1]}, float{y[1]}, float{z[1]}));
#endif
}

// One half in both. ptxas folds this form into the instruction that uses it.
TEGULA_DEVICE uint32_t half_twice(uint32_t pair, int half) {
#ifdef __CUDA_ARCH__
  uint16_t halves[2];
  asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(pair));
  asm("mov.b32 %0, {%1, %1};" : "=r"(pair) : "h"(halves[half]));
  return pair;
#else
  return (pair >> 16 * half & 0xffff) * 0x10001;
#endif
}

// The two low bytes, each at the bottom of a half.
TEGULA_DEVICE uint32_t spread_bytes(uint32_t two) {
#ifdef __CUDA_ARCH__
  return __byte_perm(two, 0, 0x4140);
#else
  return (two & 0xff) | (two & 0xff00) << 8;
#endif
}

// Two e4m3s as halves. From sm_89 on that is one instruction.
TEGULA_DEVICE uint32_t halves_of_e4m3s(uint16_t two) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  uint32_t pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(two));
  return pair;
#else
  const auto values = detail::bit_cast<Vector<float8_e4m3_t, 2> >(two);
  return pack<half_t>(values[0], values[1]);
#endif
}

// The bits of `inside` where the mask is set, and those of `outside` elsewhere.
TEGULA_DEVICE uint32_t select_bits(uint32_t mask, uint32_t inside, uint32_t outside) {
#ifdef __CUDA_ARCH__
  asm("lop3.b32 %0, %1, %2, %3, 0xe4;" : "=r"(inside) : "r"(inside), "r"(outside), "r"(mask));
  return inside;
#else
  return (inside & mask) | (outside & ~mask);
#endif
}

// (bits & mask) ^ flips. With two constants, the compiler alone would take two instructions.
TEGULA_DEVICE uint32_t mask_and_flip(uint32_t bits, uint32_t mask, uint32_t flips) {
#ifdef __CUDA_ARCH__
  asm("lop3.b32 %0, %1, %2, %3, 0x6a;" : "=r"(bits) : "r"(bits), "r"(mask), "r"(flips));
  return bits;
#else
  return (bits & mask) ^ flips;
#endif
}

}  // namespace tegula::arch
