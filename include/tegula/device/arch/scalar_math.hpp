// Math functions, which differ between compilers but not between GPUs.
#pragma once

#include <tegula/device/core/traits.hpp>

namespace tegula::arch {

#ifdef TEGULA_GPU_COMPILER
#define TEGULA_LIBM(name) ::name
#else
#define TEGULA_LIBM(name) __builtin_##name
#endif

#define TEGULA_UNARY(name)                                              \
  TEGULA_DEVICE float name(float x) { return TEGULA_LIBM(name##f)(x); } \
  TEGULA_DEVICE double name(double x) { return TEGULA_LIBM(name)(x); }
#define TEGULA_BINARY(name)                                                         \
  TEGULA_DEVICE float name(float x, float y) { return TEGULA_LIBM(name##f)(x, y); } \
  TEGULA_DEVICE double name(double x, double y) { return TEGULA_LIBM(name)(x, y); }

TEGULA_UNARY(floor)
TEGULA_UNARY(ceil)
TEGULA_UNARY(sqrt)
TEGULA_UNARY(exp)
TEGULA_UNARY(exp2)
TEGULA_UNARY(log)
TEGULA_UNARY(log2)
TEGULA_UNARY(sin)
TEGULA_UNARY(cos)
TEGULA_UNARY(tan)
TEGULA_UNARY(sinh)
TEGULA_UNARY(cosh)
TEGULA_UNARY(tanh)
TEGULA_UNARY(erf)
TEGULA_BINARY(pow)
TEGULA_BINARY(atan2)
TEGULA_BINARY(fmod)
TEGULA_BINARY(fmin)
TEGULA_BINARY(fmax)

#undef TEGULA_BINARY
#undef TEGULA_UNARY
#undef TEGULA_LIBM

// For float, these are within 2 units in the last place, and reciprocal takes subnormal numbers
// for 0. Unlike a division they have no branch, so many can overlap.

TEGULA_DEVICE float reciprocal(float x) {
#if defined(__HIP_DEVICE_COMPILE__)
  return __builtin_amdgcn_rcpf(x);
#elif defined(__CUDA_ARCH__)
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return 1 / x;
#endif
}

// Subnormal results are 0.
TEGULA_DEVICE float quick_exp2(float x) {
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return x < -126 ? 0 : exp2(x);
#endif
}

// The number of the lowest bit that is set, of which there must be one.
TEGULA_DEVICE int lowest_bit(uint32_t bits) {
#ifdef __CUDACC__
  return __ffs(static_cast<int>(bits)) - 1;
#else
  return __builtin_ctz(bits);
#endif
}

// NaN if either is.
template <class T>
TEGULA_DEVICE T max_or_nan(T x, T y) {
#ifdef __CUDA_ARCH__
  if constexpr (detail::is_same<T, float>) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
    return x;
  }
#endif
  return x > y || x != x ? x : y;
}

TEGULA_DEVICE float rsqrt(float x) {
#ifdef __CUDA_ARCH__
  return ::rsqrtf(x);
#else
  return 1 / sqrt(x);
#endif
}

TEGULA_DEVICE double reciprocal(double x) { return 1 / x; }

TEGULA_DEVICE double quick_exp2(double x) { return exp2(x); }

TEGULA_DEVICE double rsqrt(double x) { return 1 / sqrt(x); }

}  // namespace tegula::arch
