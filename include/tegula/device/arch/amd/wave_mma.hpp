// MFMA on CDNA and WMMA on RDNA: d += a * b across a wave, for the types that wave_mma_depth lists.
// fragment/wave_mma.hpp says where the elements live.
#pragma once

#include <tegula/device/arch/amd/target.hpp>

namespace tegula::arch {
namespace amd {

template <class T, int Count>
using Registers = T __attribute__((ext_vector_type(Count)));

// An operand as the builtins want it: one integer for 4 or 8 bytes on CDNA, and else a vector.
template <class T, class Operand>
TEGULA_DEVICE auto as_registers(const Operand& operand) {
  constexpr int count = sizeof(Operand) / sizeof(operand[0]);
  if constexpr (detail::is_same<T, half_t>) {
    return __builtin_bit_cast(Registers<_Float16, count>, operand);
  } else if constexpr (detail::is_same<T, bfloat16_t>) {
    return __builtin_bit_cast(Registers<short, count>, operand);
  } else if constexpr (detail::is_same<T, tf32>) {
    return __builtin_bit_cast(Registers<float, count>, operand);
  } else if constexpr (count == 1) {
    return operand[0];
  } else if constexpr (TEGULA_RDNA != 0) {
    return __builtin_bit_cast(Registers<int, count / 4>, operand);
  } else {
    return __builtin_bit_cast(detail::conditional<count == 4, int, long>, operand);
  }
}

// AMD calls the types with 5 bits of exponent bf8.
template <class T>
inline constexpr bool is_bf8 =
    detail::is_same<T, float8_e5m2_t> || detail::is_same<T, float8_e5m2_fnuz_t>;

#if TEGULA_CDNA != 0

#define TEGULA_MFMA(sum, k16, k32, input)                                      \
  if constexpr (Side == 16) {                                                  \
    return __builtin_amdgcn_mfma_##sum##_16x16x##k16##input(a, b, d, 0, 0, 0); \
  } else {                                                                     \
    return __builtin_amdgcn_mfma_##sum##_32x32x##k32##input(a, b, d, 0, 0, 0); \
  }
#define TEGULA_FP8(pair) TEGULA_MFMA(f32, 32_, 16_, pair)

#elif TEGULA_RDNA == 3
#define TEGULA_WMMA(sum, input) __builtin_amdgcn_wmma_##sum##_16x16x16_##input##_w32
#else
#define TEGULA_WMMA(sum, input) __builtin_amdgcn_wmma_##sum##_16x16x16_##input##_w32_gfx12
#define TEGULA_FP8(pair) return TEGULA_WMMA(f32, pair)(a, b, d);
#endif

template <int Side, class T, class U, class Input, class Sums>
TEGULA_DEVICE Sums matrix_instruction(Input a, Input b, Sums d) {
  using detail::is_same;
#if TEGULA_CDNA != 0
  if constexpr (is_same<T, half_t>) {
    TEGULA_MFMA(f32, 16, 8, f16)
  } else if constexpr (is_same<T, bfloat16_t>) {
    TEGULA_MFMA(f32, 16, 8, bf16_1k)
  } else if constexpr (is_same<T, tf32>) {
    TEGULA_MFMA(f32, 8_, 4_, xf32)
  } else if constexpr (is_same<T, float>) {
    TEGULA_MFMA(f32, 4, 2, f32)
  } else if constexpr (is_same<T, double>) {
    return __builtin_amdgcn_mfma_f64_16x16x4f64(a, b, d, 0, 0, 0);
  } else if constexpr (is_same<T, int8_t> && TEGULA_CDNA == 2) {
    TEGULA_MFMA(i32, 16, 8, i8)
  } else if constexpr (is_same<T, int8_t>) {
    TEGULA_MFMA(i32, 32_, 16_, i8)
#else
  if constexpr (is_same<T, half_t>) {
    return TEGULA_WMMA(f32, f16)(a, b, d);
  } else if constexpr (is_same<T, bfloat16_t>) {
    return TEGULA_WMMA(f32, bf16)(a, b, d);
  } else if constexpr (is_same<T, int8_t> || is_same<T, uint8_t>) {
    constexpr bool saturates = false;
    return TEGULA_WMMA(i32, iu8)(is_same<T, int8_t>, a, is_same<U, int8_t>, b, d, saturates);
#endif
#ifdef TEGULA_FP8
  } else if constexpr (is_bf8<T> && is_bf8<U>) {
    TEGULA_FP8(bf8_bf8)
  } else if constexpr (is_bf8<T>) {
    TEGULA_FP8(bf8_fp8)
  } else if constexpr (is_bf8<U>) {
    TEGULA_FP8(fp8_bf8)
  } else {
    TEGULA_FP8(fp8_fp8)
#endif
  }
}

#undef TEGULA_FP8
#undef TEGULA_WMMA
#undef TEGULA_MFMA

}  // namespace amd

// Side x Side, with T in A and U in B. An integer sum that overflows wraps around.
template <int Side, class T, class U, class Sum, int Count, class A, class B>
TEGULA_DEVICE void wave_mma(Vector<Sum, Count>& d, const A& a, const B& b) {
  const auto sums =
      amd::matrix_instruction<Side, T, U>(amd::as_registers<T>(a), amd::as_registers<U>(b),
                                          __builtin_bit_cast(amd::Registers<Sum, Count>, d));
  d = __builtin_bit_cast(Vector<Sum, Count>, sums);
}

}  // namespace tegula::arch
