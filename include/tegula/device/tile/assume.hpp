// Promises about a value, which each function returns as it is.
//
// Loads and stores test alignment as they run, so they need none of these, and a broken promise
// changes no result on a GPU. The emulator reports one about a scalar, since other compilers of the
// same source rely on it.
#pragma once

#include <tegula/device/tile/elementwise.hpp>

namespace tegula::tile {
namespace detail {

template <class T, class Holds>
TEGULA_DEVICE T assumed(T value, [[maybe_unused]] Holds holds,
                        [[maybe_unused]] const char* report) {
  if constexpr (!Tile<T>) arch::require(holds(value), report);
  return value;
}

}  // namespace detail

template <auto Bytes, class Pointer>
TEGULA_DEVICE Pointer assume_aligned(Pointer pointer, integral_constant<Bytes> = {}) {
  static_assert(Bytes > 0 && (Bytes & (Bytes - 1)) == 0, "An alignment is a power of two.");
  return detail::assumed(
      pointer, [](auto x) { return reinterpret_cast<uint64_t>(x) % Bytes == 0; },
      "broken assumption: the pointer is not aligned as assume_aligned() says.");
}

template <auto Divisor, class T>
TEGULA_DEVICE T assume_divisible(T value, integral_constant<Divisor> = {}) {
  static_assert(Divisor > 0, "A divisor is positive.");
  return detail::assumed(
      value, [](auto x) { return x % static_cast<int64_t>(Divisor) == 0; },
      "broken assumption: the number is not the multiple that assume_divisible() says.");
}

template <auto Least, class T>
TEGULA_DEVICE T assume_bounded_below(T value, integral_constant<Least> = {}) {
  return detail::assumed(
      value, [](auto x) { return static_cast<double>(x) >= static_cast<double>(Least); },
      "broken assumption: the number is below its assumed bound.");
}

template <auto Most, class T>
TEGULA_DEVICE T assume_bounded_above(T value, integral_constant<Most> = {}) {
  return detail::assumed(
      value, [](auto x) { return static_cast<double>(x) <= static_cast<double>(Most); },
      "broken assumption: the number is above its assumed bound.");
}

// Both bounds are included.
template <auto Least, auto Most, class T>
TEGULA_DEVICE T assume_bounded(T value, integral_constant<Least> = {},
                               integral_constant<Most> = {}) {
  return assume_bounded_above<Most>(assume_bounded_below<Least>(value));
}

// These three are about patterns within a tile.

template <class Shape, detail::Tile T>
TEGULA_DEVICE T assume_blocked(T values, Shape = {}) {
  return values;
}

template <auto Divisor, auto Stride, auto Axis, detail::Tile T>
TEGULA_DEVICE T assume_divisible_strided(T values, integral_constant<Divisor> = {},
                                         integral_constant<Stride> = {},
                                         integral_constant<Axis> = {}) {
  return values;
}

template <auto Bytes, auto Stride, auto Axis, detail::Tile T>
TEGULA_DEVICE T assume_aligned_strided(T pointers, integral_constant<Bytes> = {},
                                       integral_constant<Stride> = {},
                                       integral_constant<Axis> = {}) {
  return pointers;
}

}  // namespace tegula::tile
