// CUDA's scalar functions, with the host's rounding. The fast forms, such as __expf, are exact
// here.
#pragma once

#include <tegula/device/core/traits.hpp>

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,readability-identifier-naming)

// Those of the C library, and their overloads for float.
#define TEGULA_LIBM(Result, FloatResult, name, parameters, float_parameters, arguments) \
  extern "C" Result name parameters noexcept;                                           \
  extern "C" FloatResult name##f float_parameters noexcept;                             \
  inline FloatResult name float_parameters { return name##f arguments; }
#define TEGULA_UNARY(name) TEGULA_LIBM(double, float, name, (double), (float x), (x))
#define TEGULA_BINARY(name) \
  TEGULA_LIBM(double, float, name, (double, double), (float x, float y), (x, y))
#define TEGULA_TO_INTEGER(T, name) TEGULA_LIBM(T, T, name, (double), (float x), (x))

TEGULA_UNARY(acos)
TEGULA_UNARY(acosh)
TEGULA_UNARY(asin)
TEGULA_UNARY(asinh)
TEGULA_UNARY(atan)
TEGULA_UNARY(atanh)
TEGULA_UNARY(cbrt)
TEGULA_UNARY(ceil)
TEGULA_UNARY(cos)
TEGULA_UNARY(cosh)
TEGULA_UNARY(erf)
TEGULA_UNARY(erfc)
TEGULA_UNARY(exp)
TEGULA_UNARY(exp10)
TEGULA_UNARY(exp2)
TEGULA_UNARY(expm1)
TEGULA_UNARY(fabs)
TEGULA_UNARY(floor)
TEGULA_UNARY(lgamma)
TEGULA_UNARY(log)
TEGULA_UNARY(log10)
TEGULA_UNARY(log1p)
TEGULA_UNARY(log2)
TEGULA_UNARY(logb)
TEGULA_UNARY(nearbyint)
TEGULA_UNARY(rint)
TEGULA_UNARY(round)
TEGULA_UNARY(sin)
TEGULA_UNARY(sinh)
TEGULA_UNARY(sqrt)
TEGULA_UNARY(tan)
TEGULA_UNARY(tanh)
TEGULA_UNARY(tgamma)
TEGULA_UNARY(trunc)
TEGULA_BINARY(atan2)
TEGULA_BINARY(copysign)
TEGULA_BINARY(fdim)
TEGULA_BINARY(fmax)
TEGULA_BINARY(fmin)
TEGULA_BINARY(fmod)
TEGULA_BINARY(hypot)
TEGULA_BINARY(nextafter)
TEGULA_BINARY(pow)
TEGULA_BINARY(remainder)
TEGULA_TO_INTEGER(int, ilogb)
TEGULA_TO_INTEGER(long, lrint)
TEGULA_TO_INTEGER(long, lround)
TEGULA_TO_INTEGER(long long, llrint)
TEGULA_TO_INTEGER(long long, llround)
TEGULA_LIBM(double, float, fma, (double, double, double), (float x, float y, float z), (x, y, z))
TEGULA_LIBM(double, float, ldexp, (double, int), (float x, int n), (x, n))
TEGULA_LIBM(double, float, scalbn, (double, int), (float x, int n), (x, n))
TEGULA_LIBM(double, float, frexp, (double, int*), (float x, int* n), (x, n))
TEGULA_LIBM(double, float, modf, (double, double*), (float x, float* whole), (x, whole))
TEGULA_LIBM(void, void, sincos, (double, double*, double*), (float x, float* s, float* c),
            (x, s, c))

#undef TEGULA_TO_INTEGER
#undef TEGULA_BINARY
#undef TEGULA_UNARY
#undef TEGULA_LIBM

// CUDA's own.
#define TEGULA_UNARY(name, ...)                             \
  inline double name(double x) { return __VA_ARGS__; }      \
  inline float name##f(float x) { return name(double{x}); } \
  inline float name(float x) { return name##f(x); }
TEGULA_UNARY(rsqrt, 1 / sqrt(x))
TEGULA_UNARY(rcbrt, 1 / cbrt(x))
TEGULA_UNARY(normcdf, erfc(-x / sqrt(2.0)) / 2)
TEGULA_UNARY(sinpi, x == trunc(x) ? 0 * x : sin(remainder(x, 2.0) * acos(-1.0)))
TEGULA_UNARY(cospi, sinpi(0.5 - fabs(remainder(x, 2.0))))
#undef TEGULA_UNARY

#define TEGULA_OF_FLOATS(T)                                      \
  inline T abs(T x) { return fabs(x); }                          \
  inline T min(T a, T b) { return fmin(a, b); }                  \
  inline T max(T a, T b) { return fmax(a, b); }                  \
  inline T pow(T x, int n) { return pow(x, static_cast<T>(n)); } \
  inline bool isnan(T x) { return __builtin_isnan(x); }          \
  inline bool isinf(T x) { return __builtin_isinf(x); }          \
  inline bool isfinite(T x) { return __builtin_isfinite(x); }    \
  inline bool signbit(T x) { return __builtin_signbit(x); }
TEGULA_OF_FLOATS(float)
TEGULA_OF_FLOATS(double)
#undef TEGULA_OF_FLOATS

// Operands of two types meet in the wider, or the unsigned, one.
#define TEGULA_MIN_MAX(A, B)                                                        \
  inline auto min(A a, B b) { return min(decltype(a + b)(a), decltype(a + b)(b)); } \
  inline auto max(A a, B b) { return max(decltype(a + b)(a), decltype(a + b)(b)); }
#define TEGULA_OF_INTEGERS(T)                                                 \
  inline T abs(T x) { return x < 0 ? -x : x; }                                \
  inline T min(T a, T b) { return b < a ? b : a; }                            \
  inline T max(T a, T b) { return a < b ? b : a; }                            \
  inline unsigned T min(unsigned T a, unsigned T b) { return b < a ? b : a; } \
  inline unsigned T max(unsigned T a, unsigned T b) { return a < b ? b : a; } \
  TEGULA_MIN_MAX(T, unsigned T)                                               \
  TEGULA_MIN_MAX(unsigned T, T)
TEGULA_OF_INTEGERS(int)
TEGULA_OF_INTEGERS(long)
TEGULA_OF_INTEGERS(long long)
TEGULA_MIN_MAX(float, double)
TEGULA_MIN_MAX(double, float)
#undef TEGULA_OF_INTEGERS
#undef TEGULA_MIN_MAX

#define TEGULA_INTRINSIC(Result, name, parameters, ...) \
  inline Result name parameters { return __VA_ARGS__; }
TEGULA_INTRINSIC(long, labs, (long x), abs(x))
TEGULA_INTRINSIC(long long, llabs, (long long x), abs(x))
TEGULA_INTRINSIC(float, __expf, (float x), expf(x))
TEGULA_INTRINSIC(float, __exp10f, (float x), exp10f(x))
TEGULA_INTRINSIC(float, __logf, (float x), logf(x))
TEGULA_INTRINSIC(float, __log2f, (float x), log2f(x))
TEGULA_INTRINSIC(float, __log10f, (float x), log10f(x))
TEGULA_INTRINSIC(float, __sinf, (float x), sinf(x))
TEGULA_INTRINSIC(float, __cosf, (float x), cosf(x))
TEGULA_INTRINSIC(float, __tanf, (float x), tanf(x))
TEGULA_INTRINSIC(float, __tanhf, (float x), tanhf(x))
TEGULA_INTRINSIC(float, __powf, (float x, float y), powf(x, y))
TEGULA_INTRINSIC(void, __sincosf, (float x, float* s, float* c), sincosf(x, s, c))
TEGULA_INTRINSIC(float, fdividef, (float x, float y), x / y)
TEGULA_INTRINSIC(float, __fdividef, (float x, float y), x / y)
TEGULA_INTRINSIC(float, __saturatef, (float x), fminf(fmaxf(x, 0), 1))
TEGULA_INTRINSIC(float, __fadd_rn, (float x, float y), x + y)
TEGULA_INTRINSIC(float, __fsub_rn, (float x, float y), x - y)
TEGULA_INTRINSIC(float, __fmul_rn, (float x, float y), x* y)
TEGULA_INTRINSIC(float, __fdiv_rn, (float x, float y), x / y)
TEGULA_INTRINSIC(double, __dadd_rn, (double x, double y), x + y)
TEGULA_INTRINSIC(double, __dsub_rn, (double x, double y), x - y)
TEGULA_INTRINSIC(double, __dmul_rn, (double x, double y), x* y)
TEGULA_INTRINSIC(double, __ddiv_rn, (double x, double y), x / y)
TEGULA_INTRINSIC(float, __fmaf_rn, (float x, float y, float z), fmaf(x, y, z))
TEGULA_INTRINSIC(double, __fma_rn, (double x, double y, double z), fma(x, y, z))
TEGULA_INTRINSIC(float, __frcp_rn, (float x), 1 / x)
TEGULA_INTRINSIC(float, __fsqrt_rn, (float x), sqrtf(x))
TEGULA_INTRINSIC(float, __frsqrt_rn, (float x), rsqrtf(x))
TEGULA_INTRINSIC(int, __float_as_int, (float x), tegula::detail::bit_cast<int>(x))
TEGULA_INTRINSIC(float, __int_as_float, (int x), tegula::detail::bit_cast<float>(x))
TEGULA_INTRINSIC(unsigned, __float_as_uint, (float x), tegula::detail::bit_cast<unsigned>(x))
TEGULA_INTRINSIC(float, __uint_as_float, (unsigned x), tegula::detail::bit_cast<float>(x))
TEGULA_INTRINSIC(long long, __double_as_longlong, (double x),
                 tegula::detail::bit_cast<long long>(x))
TEGULA_INTRINSIC(double, __longlong_as_double, (long long x), tegula::detail::bit_cast<double>(x))
TEGULA_INTRINSIC(float, __int2float_rn, (int x), x)
TEGULA_INTRINSIC(int, __float2int_rn, (float x),
                 isnan(x) ? 0 : fmin(fmax(double{rintf(x)}, -0x1p31), 0x1p31 - 1))
TEGULA_INTRINSIC(int, __float2int_rz, (float x),
                 isnan(x) ? 0 : fmin(fmax(double{truncf(x)}, -0x1p31), 0x1p31 - 1))
TEGULA_INTRINSIC(int, __float2int_rd, (float x),
                 isnan(x) ? 0 : fmin(fmax(double{floorf(x)}, -0x1p31), 0x1p31 - 1))
TEGULA_INTRINSIC(int, __float2int_ru, (float x),
                 isnan(x) ? 0 : fmin(fmax(double{ceilf(x)}, -0x1p31), 0x1p31 - 1))
TEGULA_INTRINSIC(int, __popc, (unsigned x), __builtin_popcount(x))
TEGULA_INTRINSIC(int, __popcll, (unsigned long long x), __builtin_popcountll(x))
TEGULA_INTRINSIC(int, __ffs, (int x), __builtin_ffs(x))
TEGULA_INTRINSIC(int, __ffsll, (long long x), __builtin_ffsll(x))
TEGULA_INTRINSIC(int, __clz, (int x), x == 0 ? 32 : __builtin_clz(x))
TEGULA_INTRINSIC(int, __clzll, (long long x), x == 0 ? 64 : __builtin_clzll(x))
TEGULA_INTRINSIC(int, __mulhi, (int x, int y), long{x} * y >> 32)
TEGULA_INTRINSIC(unsigned, __umulhi, (unsigned x, unsigned y), 1UL * x * y >> 32)
#undef TEGULA_INTRINSIC

// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses,readability-identifier-naming)
