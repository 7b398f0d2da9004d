// Arithmetic by name, which takes the modes that an operator cannot. It works on scalars too.
#pragma once

#include <tegula/device/tile/elementwise.hpp>
#include <tegula/device/tile/rounding.hpp>

namespace tegula::tile {
namespace detail {

// Larger or Smaller, with a rule for NaNs.
template <class Choose, nan_propagation_mode Nans>
struct Choice {
  template <class T>
  TEGULA_DEVICE T operator()(T a, T b) const {
    if constexpr (is_floating<T> && Nans == nan_propagation_mode::propagate_nan) {
      if (a != a || b != b) return a + b;
    }
    return Choose{}(a, b);
  }
};

// As map, on elements that are widened from their common type T.
template <class T, class Function, class... Operands>
TEGULA_DEVICE auto map_widened(Function function, const Operands&... operands) {
  return map<T>([&](auto... x) { return function(widen<T>(x)...); }, operands...);
}

// The quotient of two integers, rounded up or down.
template <bool Up, class T>
TEGULA_DEVICE T rounded_quotient(T x, T y) {
  static_assert(!is_floating<T>, "ceildiv and floordiv take integers.");
  const bool is_positive = (x > 0) == (y > 0);
  const bool was_cut = x % y != 0 && is_positive == Up;
  return static_cast<T>(x / y + (!was_cut ? 0 : Up ? 1 : -1));
}

template <class T>
TEGULA_DEVICE T high_product(T x, T y) {
  static_assert(!is_floating<T>, "mulhi takes integers.");
  constexpr bool is_signed = number_of<T> == Number::signed_integer;
  if constexpr (sizeof(T) < 8) {
    using Wide = conditional<is_signed, int64_t, uint64_t>;
    return static_cast<T>(static_cast<Wide>(x) * y >> 8 * sizeof(T));
  } else {
    // Long multiplication with digits of 32 bits, of which only the high ones have a sign.
    constexpr uint64_t low = 0xffffffff;
    const T lower =
        (x >> 32) * static_cast<T>(y & low) + static_cast<T>((x & low) * (y & low) >> 32);
    const T upper = static_cast<T>(x & low) * (y >> 32) + static_cast<T>(lower & low);
    return (x >> 32) * (y >> 32) + (lower >> 32) + (upper >> 32);
  }
}

// It has the sign of x, as that of integers has.
template <class T>
TEGULA_DEVICE T remainder_of(T x, T y) {
  if constexpr (is_floating<T>) {
    return arch::fmod(x, y);
  } else {
    return x % y;
  }
}

// A tile or a scalar that stands for the result of an operation on A and B.
template <class A, class B>
using Combined = conditional<Tile<A> || Tile<B>, tile<Common<A, B>, shape<>>, Common<A, B>>;

inline constexpr rounding_mode nearest = rounding_mode::round_ties_to_even;
inline constexpr subnormals_rounding_mode unflushed = subnormals_rounding_mode::preserve_subnormals;

}  // namespace detail

// NOLINTBEGIN(bugprone-macro-parentheses)

#define TEGULA_NAMED(name, ...)                                                                  \
  template <class A, detail::Beside<A> B>                                                        \
  TEGULA_DEVICE auto name(const A& a, const B& b) {                                              \
    return detail::map_widened<detail::Common<A, B>>([](auto x, auto y) { return __VA_ARGS__; }, \
                                                     a, b);                                      \
  }

#define TEGULA_ROUNDED(name, op)                                                                  \
  TEGULA_NAMED(name, x op y)                                                                      \
  template <rounding_mode Mode, subnormals_rounding_mode Subnormals = detail::unflushed, class A, \
            detail::Beside<A> B>                                                                  \
  TEGULA_DEVICE auto name(const A& a, const B& b, rounding_mode_constant<Mode> = {},              \
                          subnormals_rounding_mode_constant<Subnormals> = {}) {                   \
    using T = detail::Common<A, B>;                                                               \
    return detail::map_widened<T>(                                                                \
        [](auto x, auto y) { return detail::Rounded<T, Mode, Subnormals>::name(x, y); }, a, b);   \
  }

#define TEGULA_CHOICE(name, Choose)                                                             \
  template <nan_propagation_mode Nans, class A, detail::Beside<A> B>                            \
  TEGULA_DEVICE auto name(const A& a, const B& b, nan_propagation_mode_constant<Nans> = {}) {   \
    return detail::map_widened<detail::Common<A, B>>(detail::Choice<detail::Choose, Nans>{}, a, \
                                                     b);                                        \
  }

// These are as exact in every mode as without one.
#define TEGULA_MAY_APPROXIMATE(name)                                                             \
  template <rounding_mode Mode, detail::MathOperand A>                                           \
  TEGULA_DEVICE auto name(const A& a, rounding_mode_constant<Mode> = {}) {                       \
    static_assert(Mode == rounding_mode::round_approximate || Mode == rounding_mode::round_full, \
                  #name " takes round_approximate or round_full.");                              \
    return name<A>(a);                                                                           \
  }

TEGULA_ROUNDED(add, +)
TEGULA_ROUNDED(sub, -)
TEGULA_ROUNDED(mul, *)
TEGULA_ROUNDED(div, /)
TEGULA_NAMED(ceildiv, detail::rounded_quotient<true>(x, y))
TEGULA_NAMED(floordiv, detail::rounded_quotient<false>(x, y))
TEGULA_NAMED(mulhi, detail::high_product(x, y))
TEGULA_CHOICE(max, Larger)
TEGULA_CHOICE(min, Smaller)
TEGULA_MAY_APPROXIMATE(exp)
TEGULA_MAY_APPROXIMATE(tanh)

#undef TEGULA_MAY_APPROXIMATE
#undef TEGULA_CHOICE
#undef TEGULA_ROUNDED
#undef TEGULA_NAMED

// NOLINTEND(bugprone-macro-parentheses)

// As x % y and fmod. Two scalars are left to the C library, whose remainder is another one.
template <class A, detail::BesideTile<A> B>
TEGULA_DEVICE auto remainder(const A& a, const B& b) {
  return detail::map_widened<detail::Common<A, B>>(
      [](auto x, auto y) { return detail::remainder_of(x, y); }, a, b);
}

// a * b + c, with one rounding.
template <rounding_mode Mode = detail::nearest,
          subnormals_rounding_mode Subnormals = detail::unflushed, detail::TileLike A,
          detail::TileLike B, detail::TileLike C>
TEGULA_DEVICE auto fma(const A& a, const B& b, const C& c, rounding_mode_constant<Mode> = {},
                       subnormals_rounding_mode_constant<Subnormals> = {}) {
  using Common = detail::Common<detail::Combined<A, B>, C>;
  // Narrow scalars give a float, as they do with the C library's fma.
  constexpr bool has_tile = detail::Tile<A> || detail::Tile<B> || detail::Tile<C>;
  using T = detail::conditional<has_tile, Common, detail::Widened<Common>>;
  return detail::map_widened<T>(
      [](auto x, auto y, auto z) { return detail::Rounded<T, Mode, Subnormals>::fma(x, y, z); }, a,
      b, c);
}

template <rounding_mode Mode, subnormals_rounding_mode Subnormals = detail::unflushed,
          detail::MathOperand A>
TEGULA_DEVICE auto sqrt(const A& a, rounding_mode_constant<Mode> = {},
                        subnormals_rounding_mode_constant<Subnormals> = {}) {
  using T = detail::ElementOf<A>;
  return detail::map_widened<T>(
      [](auto x) { return detail::Rounded<T, Mode, Subnormals>::sqrt(x); }, a);
}

template <subnormals_rounding_mode Subnormals, detail::MathOperand A>
TEGULA_DEVICE auto rsqrt(const A& a, subnormals_rounding_mode_constant<Subnormals> = {}) {
  using T = detail::ElementOf<A>;
  using Rounded = detail::Rounded<T, detail::nearest, Subnormals>;
  return detail::map_widened<T>([](auto x) { return arch::rsqrt(Rounded::flushed(x)); }, a);
}

template <subnormals_rounding_mode Subnormals, detail::MathOperand A>
TEGULA_DEVICE auto exp2(const A& a, subnormals_rounding_mode_constant<Subnormals> = {}) {
  using T = detail::ElementOf<A>;
  static_cast<void>(detail::Rounded<T, detail::nearest, Subnormals>{});  // checks the type
  const auto power = [](auto x) {
    return Subnormals == detail::unflushed ? arch::exp2(x) : arch::quick_exp2(x);
  };
  return detail::map_widened<T>(power, a);
}

}  // namespace tegula::tile
