#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "backends/hip/libraries.hpp"

namespace tegula::backends::hip {

struct Architecture {
  std::string_view name;
  // The oldest HIP to compile for it. Given one that it does not know, hipRTC may crash.
  Version since;
};

inline constexpr auto architectures = std::to_array<Architecture>({{"gfx90a", {6, 0}},
                                                                   {"gfx942", {6, 0}},
                                                                   {"gfx950", {7, 0}},
                                                                   {"gfx1100", {6, 0}},
                                                                   {"gfx1101", {6, 0}},
                                                                   {"gfx1102", {6, 0}},
                                                                   {"gfx1200", {6, 3}},
                                                                   {"gfx1201", {6, 3}}});

// Null if it is not supported. Features, as in "gfx942:xnack-", are dropped: code that names none
// runs with any.
inline const Architecture* find_architecture(std::string_view name) {
  const auto* found =
      std::ranges::find(architectures, name.substr(0, name.find(':')), &Architecture::name);
  return found != architectures.end() ? found : nullptr;
}

}  // namespace tegula::backends::hip
