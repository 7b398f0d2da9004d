// Tells the host which of a kernel's parameters are pointers to const. It finds this in the binary.
#pragma once

#include <tegula/device/arch/hints.hpp>

namespace tegula::detail {

struct ReadOnlyParameters {
  char tag[32] = "tegula read-only parameters 1";
  uint64_t mask = 0;  // a bit for each of the first 64
};

template <class T>
inline constexpr bool points_to_const = false;
template <class T>
inline constexpr bool points_to_const<const T*> = true;

template <class Result, class... Parameters>
TEGULA_HOST_DEVICE constexpr ReadOnlyParameters read_only_parameters(Result (*)(Parameters...)) {
  uint64_t mask = 0;
  [[maybe_unused]] uint64_t bit = 1;
  ((mask |= points_to_const<Parameters> ? bit : 0, bit <<= 1), ...);
  return {.mask = mask};
}

// For an entry that is no function, which has an error of its own.
TEGULA_HOST_DEVICE constexpr ReadOnlyParameters read_only_parameters(const void*) { return {}; }

}  // namespace tegula::detail
