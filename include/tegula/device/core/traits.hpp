// The part of the standard library that device code needs. The real one costs a second a compile
// under NVRTC, and hipRTC has none.
#pragma once

#include <tegula/device/core/platform.hpp>

namespace tegula {

// The same types as <cstdint>'s on 64-bit Linux, so that both can be in scope at once.
using int8_t = signed char;
using uint8_t = unsigned char;
using int16_t = short;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using int64_t = long;
using uint64_t = unsigned long;
using size_t = decltype(sizeof(0));

static_assert(sizeof(int64_t) == 8, "Tegula needs a platform where long has 64 bits.");

namespace detail {

template <class A, class B>
inline constexpr bool is_same = false;
template <class A>
inline constexpr bool is_same<A, A> = true;

template <bool Condition, class Then, class Else>
struct Conditional {
  using type = Then;
};

template <class Then, class Else>
struct Conditional<false, Then, Else> {
  using type = Else;
};

template <bool Condition, class Then, class Else>
using conditional = typename Conditional<Condition, Then, Else>::type;

template <class T>
struct RemoveConst {
  using type = T;
};

template <class T>
struct RemoveConst<const T> {
  using type = T;
};

template <class T>
using remove_const = typename RemoveConst<T>::type;

template <int... Values>
struct Numbers {};

// Derives from Numbers<0, 1, ..., End - 1>.
template <int End, int... Above>
struct NumbersBelow : NumbersBelow<End - 1, End - 1, Above...> {};

template <int... Values>
struct NumbersBelow<0, Values...> : Numbers<Values...> {};

template <class To, class From>
TEGULA_HOST_DEVICE constexpr To bit_cast(const From& from) {
  return __builtin_bit_cast(To, from);
}

template <class T>
TEGULA_HOST_DEVICE constexpr T min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
TEGULA_HOST_DEVICE constexpr T max(T a, T b) {
  return a < b ? b : a;
}

template <class T>
TEGULA_HOST_DEVICE constexpr T clamp(T value, T least, T most) {
  return min(max(value, least), most);
}

template <class T, class U>
TEGULA_HOST_DEVICE constexpr T ceil_div(T value, U divisor) {
  return static_cast<T>((value + divisor - 1) / divisor);
}

template <class T, class U>
TEGULA_HOST_DEVICE constexpr T round_up(T value, U multiple) {
  return static_cast<T>(ceil_div(value, multiple) * multiple);
}

}  // namespace detail

// N values that move as one access of up to 16 bytes.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vector {
  T values[N];

  TEGULA_HOST_DEVICE constexpr T& operator[](int i) { return values[i]; }

  TEGULA_HOST_DEVICE constexpr const T& operator[](int i) const { return values[i]; }
};

struct Coordinate {
  int row;
  int column;
};

struct Dim3 {
  uint32_t x = 1;
  uint32_t y = 1;
  uint32_t z = 1;
};

}  // namespace tegula
