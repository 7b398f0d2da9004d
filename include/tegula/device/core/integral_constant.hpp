// Numbers that are known at compile time and passed as arguments, such as the axis in sum(x, 1_ic).
#pragma once

#include <tegula/device/core/traits.hpp>

namespace tegula::tile {

template <auto Value>
struct integral_constant {
  using value_type = decltype(Value);
  static constexpr value_type value = Value;

  TEGULA_HOST_DEVICE constexpr operator value_type() const { return Value; }

  TEGULA_HOST_DEVICE constexpr auto operator-() const { return integral_constant<-Value>{}; }
};

namespace detail {

// The value of an integer literal, in any of C++'s four bases, or -1 for another literal.
template <char... Characters>
TEGULA_HOST_DEVICE constexpr int64_t literal_value() {
  constexpr char lower_case = 'a' - 'A';  // digits have this bit already
  const char text[] = {(Characters | lower_case)..., '\0'};
  const int base = text[0] != '0' ? 10 : text[1] == 'x' ? 16 : text[1] == 'b' ? 2 : 8;
  int64_t value = 0;
  for (const char* at = base == 16 || base == 2 ? text + 2 : text; *at != '\0'; ++at) {
    if (*at == '\'') continue;
    const int digit = *at <= '9' ? *at - '0' : *at - 'a' + 10;
    if (digit < 0 || digit >= base) return -1;
    value = value * base + digit;
  }
  return value;
}

}  // namespace detail

inline namespace literals {

template <char... Characters>
TEGULA_HOST_DEVICE constexpr auto operator""_ic() {
  constexpr int64_t value = detail::literal_value<Characters...>();
  static_assert(value >= 0, "_ic follows an integer.");
  using Integer = tegula::detail::conditional<value <= 0x7fffffff, int, int64_t>;
  return integral_constant<Integer{value}>{};
}

}  // namespace literals
}  // namespace tegula::tile
