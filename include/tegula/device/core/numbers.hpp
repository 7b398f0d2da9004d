// The 16- and 8-bit floating-point types, with exact conversions in plain C++.
#pragma once

#include <tegula/device/core/traits.hpp>

namespace tegula {
namespace detail {

// A binary format narrower than float. One with no infinity saturates, and its only NaN is all
// ones.
template <class Storage, int ExponentBits, int MantissaBits, bool HasInfinity, bool Saturates>
struct FloatFormat {
  using Bits = Storage;

  static constexpr uint32_t sign_bit = 1U << (ExponentBits + MantissaBits);
  static constexpr uint32_t nan = sign_bit - 1;
  static constexpr uint32_t infinity = HasInfinity ? nan >> MantissaBits << MantissaBits : nan;
  static constexpr uint32_t largest = infinity - 1;
  static constexpr int bias = (1 << (ExponentBits - 1)) - 1;
  static constexpr int dropped_bits = 23 - MantissaBits;

  // Rounds to nearest, ties to even.
  TEGULA_HOST_DEVICE static constexpr Bits encode(float value) {
    const auto bits = bit_cast<uint32_t>(value);
    const uint32_t sign = bits >> 31 != 0 ? sign_bit : 0;
    const uint32_t magnitude = bits & 0x7fffffff;
    if (magnitude > 0x7f800000) return nan;

    const int float_exponent = static_cast<int>(magnitude >> 23);
    const uint32_t significand = (magnitude & 0x7fffff) | (float_exponent != 0 ? 0x800000 : 0);
    const int exponent = max(float_exponent, 1) - 127 + bias;
    const int shift = min(dropped_bits + max(1 - exponent, 0), 25);
    const uint32_t tie_break = (1U << (shift - 1)) - 1 + (significand >> shift & 1);
    // The significand's leading one adds the last 1 to the exponent, and a carry adds another.
    const uint32_t rounded =
        (max(exponent - 1, 0) << MantissaBits) + ((significand + tie_break) >> shift);
    return static_cast<Bits>(sign | min(rounded, Saturates ? largest + 0 : infinity + 0));
  }

  TEGULA_HOST_DEVICE static constexpr float decode(Bits bits) {
    const uint32_t sign = (bits & sign_bit) != 0 ? 0x80000000 : 0;
    const uint32_t magnitude = bits & (sign_bit - 1);
    if (magnitude > largest) {
      const bool is_infinite = HasInfinity && magnitude == infinity;
      return bit_cast<float>(sign | (is_infinite ? 0x7f800000 : 0x7fc00000));
    }
    // Scaling by a power of two moves the bias, for subnormal values too.
    const auto rebias = bit_cast<float>(static_cast<uint32_t>(254 - bias) << 23);
    return bit_cast<float>(sign | magnitude << dropped_bits) * rebias;
  }
};

}  // namespace detail

template <class Format>
struct SmallFloat;

namespace arch {

// The GPU's own conversions, which give the same values. arch/convert.hpp defines them.
template <class Format>
TEGULA_DEVICE typename Format::Bits encode(float value);
template <class Format>
TEGULA_DEVICE float decode(typename Format::Bits bits);

}  // namespace arch

// A storage type: it converts to float, where all arithmetic happens.
template <class Format>
struct SmallFloat {
  typename Format::Bits bits;

  SmallFloat() = default;

#ifdef TEGULA_GPU_PASS
  TEGULA_HOST_DEVICE SmallFloat(float value) : bits(arch::encode<Format>(value)) {}

  TEGULA_HOST_DEVICE operator float() const { return arch::decode<Format>(bits); }
#else
  TEGULA_HOST_DEVICE SmallFloat(float value) : bits(Format::encode(value)) {}

  TEGULA_HOST_DEVICE operator float() const { return Format::decode(bits); }
#endif

  TEGULA_HOST_DEVICE SmallFloat& operator+=(float other) { return *this = *this + other; }

  TEGULA_HOST_DEVICE SmallFloat& operator-=(float other) { return *this = *this - other; }

  TEGULA_HOST_DEVICE SmallFloat& operator*=(float other) { return *this = *this * other; }

  TEGULA_HOST_DEVICE SmallFloat& operator/=(float other) { return *this = *this / other; }
};

namespace detail {

using HalfFormat = FloatFormat<uint16_t, 5, 10, true, false>;
using BfloatFormat = FloatFormat<uint16_t, 8, 7, true, false>;
using E4m3Format = FloatFormat<uint8_t, 4, 3, false, true>;
using E5m2Format = FloatFormat<uint8_t, 5, 2, true, true>;

}  // namespace detail

using half_t = SmallFloat<detail::HalfFormat>;
using bfloat16_t = SmallFloat<detail::BfloatFormat>;
using float8_e4m3_t = SmallFloat<detail::E4m3Format>;
using float8_e5m2_t = SmallFloat<detail::E5m2Format>;

// Names the tensor cores' format of 8 exponent and 10 mantissa bits, which is stored as float.
struct tf32;

// A float that is rounded to that format, to nearest with ties to even.
struct tfloat32_t {
  uint32_t bits;

  tfloat32_t() = default;

  TEGULA_HOST_DEVICE tfloat32_t(float value) : bits(detail::bit_cast<uint32_t>(value)) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
#else
    constexpr uint32_t dropped = 0x1fff;
    constexpr uint32_t quiet_nan = 0x7fc00000;
    bits = value == value ? (bits + dropped / 2 + (bits >> 13 & 1)) & ~dropped : quiet_nan;
#endif
  }

  TEGULA_HOST_DEVICE operator float() const { return detail::bit_cast<float>(bits); }
};

namespace detail {

// Stands for the input type of a product whose operands have different FP8 formats.
template <class Left, class Right>
struct Mixed {
  uint8_t bits;
};

template <class T>
struct Sides {
  using Left = T;
  using Right = T;
};

template <class T, class U>
struct Sides<Mixed<T, U>> {
  using Left = T;
  using Right = U;
};

template <class T>
using LeftOf = typename Sides<T>::Left;
template <class T>
using RightOf = typename Sides<T>::Right;

template <class T, class U>
using Both = conditional<is_same<T, U>, T, Mixed<T, U>>;

}  // namespace detail

}  // namespace tegula
