#pragma once

#include <tegula/device/core/traits.hpp>

namespace tegula::detail {

// Divides numbers below 2^31 by a multiplication and a shift, which the host prepares. A GPU's own
// division takes 25 instructions, and a dozen of those delay a kernel's first load noticeably.
class Divisor {
 public:
  TEGULA_HOST_DEVICE constexpr Divisor(uint32_t value = 1) : value_(value) {
    while (uint64_t{1} << (shift_ - 31) < value) ++shift_;
    multiplier_ = static_cast<uint32_t>(ceil_div(uint64_t{1} << shift_, max(value, 1U)));
  }

  TEGULA_HOST_DEVICE constexpr operator uint32_t() const { return value_; }

  TEGULA_HOST_DEVICE constexpr uint32_t divide(uint32_t number) const {
    return static_cast<uint32_t>(uint64_t{number} * multiplier_ >> shift_);
  }

 private:
  uint32_t value_;
  uint32_t multiplier_ = 0;
  uint32_t shift_ = 31;
};

TEGULA_HOST_DEVICE constexpr uint32_t divide(uint32_t number, const Divisor& by) {
  return by.divide(number);
}

TEGULA_HOST_DEVICE constexpr uint32_t divide(uint32_t number, uint32_t by) { return number / by; }

// For a divisor of 1, 2, 4 or 8.
TEGULA_HOST_DEVICE constexpr int divide_by_power_of_two(int number, int by) {
  return number >> ((by >> 1) - (by >> 3));
}

}  // namespace tegula::detail
