// Arithmetic on one element, in a chosen rounding mode.
//
// A directed mode is worked out in double, which holds the product of two floats exactly, and a
// quotient or a root closely enough to tell on which side of a float it lies. So every device gives
// the same bits.
#pragma once

#include <tegula/device/arch/scalar_math.hpp>
#include <tegula/device/tile/block.hpp>
#include <tegula/device/tile/modes.hpp>

namespace tegula::tile::detail {

// T is the type of the tile's elements, whose values come here widened.
template <class T, rounding_mode Mode, subnormals_rounding_mode Subnormals>
class Rounded {
  static constexpr bool flushes = Subnormals == subnormals_rounding_mode::round_subnormals_to_zero;
  static constexpr bool is_directed = Mode == rounding_mode::round_toward_zero ||
                                      Mode == rounding_mode::round_toward_negative ||
                                      Mode == rounding_mode::round_toward_positive;
  static_assert(is_floating<T>, "A rounding mode is for floating-point operands.");
  static_assert(is_same<T, float> || !(flushes || is_directed),
                "Only float can round in a direction or flush subnormals: use element_cast.");
  using Wide = conditional<is_same<T, double>, double, float>;

 public:
  TEGULA_DEVICE static Wide flushed(Wide x) {
    return flushes && x > -0x1p-126F && x < 0x1p-126F ? x * 0 : x;
  }

  TEGULA_DEVICE static Wide add(Wide x, Wide y) {
    if constexpr (is_directed) return directed_sum(flushed(x), flushed(y));
    return flushed(arch::unfused_add(flushed(x), flushed(y)));
  }

  TEGULA_DEVICE static Wide sub(Wide x, Wide y) { return add(x, -y); }

  TEGULA_DEVICE static Wide mul(Wide x, Wide y) {
    if constexpr (is_directed) return directed(double{flushed(x)} * flushed(y));
    return flushed(flushed(x) * flushed(y));
  }

  TEGULA_DEVICE static Wide div(Wide x, Wide y) {
    if constexpr (is_directed) return directed(double{flushed(x)} / flushed(y));
    if constexpr (Mode == rounding_mode::round_approximate && flushes) {
      // The reciprocal of a larger divisor would be subnormal, and so 0.
      const float scale = y > 0x1p126F || y < -0x1p126F ? 0.25F : 1;
      return flushed(flushed(x) * scale * arch::reciprocal(flushed(y) * scale));
    }
    return flushed(flushed(x) / flushed(y));
  }

  TEGULA_DEVICE static Wide fma(Wide x, Wide y, Wide z) {
    if constexpr (is_directed) return directed_sum(double{flushed(x)} * flushed(y), flushed(z));
    return flushed(arch::fma(flushed(x), flushed(y), flushed(z)));
  }

  TEGULA_DEVICE static Wide sqrt(Wide x) {
    if constexpr (is_directed) return directed(arch::sqrt(double{flushed(x)}));
    return arch::sqrt(flushed(x));
  }

 private:
  // Rounds value + error, of which the second is below the last place of the first.
  TEGULA_DEVICE static float directed(double value, double error = 0) {
    const auto nearest = static_cast<float>(value);
    const double missing = value - nearest + error;
    const bool is_negative = bit_cast<int>(nearest) < 0;
    const bool rounds_up = Mode == rounding_mode::round_toward_positive ||
                           (Mode == rounding_mode::round_toward_zero && is_negative);
    const bool is_on_the_wrong_side = rounds_up ? missing > 0 : missing < 0;
    // Neighbouring floats have neighbouring bits.
    const int step = !is_on_the_wrong_side ? 0 : rounds_up == is_negative ? -1 : 1;
    return static_cast<float>(flushed(bit_cast<float>(bit_cast<int>(nearest) + step)));
  }

  TEGULA_DEVICE static float directed_sum(double x, double y) {
    const double sum = x + y;
    // Rounding down, x - x is -0.
    if (Mode == rounding_mode::round_toward_negative && sum == 0) {
      return (bit_cast<int64_t>(x) | bit_cast<int64_t>(y)) < 0 ? -0.0F : 0.0F;
    }
    // Knuth's two-sum gives what the addition lost.
    const double part_of_y = sum - x;
    return directed(sum, (x - (sum - part_of_y)) + (y - part_of_y));
  }
};

}  // namespace tegula::tile::detail
