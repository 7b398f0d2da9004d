#include "plan/untried.hpp"

#include <fmt/core.h>

#include "plan/menu.hpp"

namespace tegula::plan {

std::vector<const Family*> untried_families(const DeviceDescription& device) {
  std::vector<const Family*> families;
  for (const Config& blank : blank_configs()) {
    if (blank.family().untried_code(device) != nullptr) families.push_back(&blank.family());
  }
  return families;
}

std::string note_on_untried(const Config& config, const Problem& problem,
                            const DeviceDescription& device) {
  if (device.allows_untried_code || untried_families(device).empty()) return "";
  if (config.family().is_untried(config)) {
    return fmt::format(
        "note:      {} runs because it is named; `tegula verify` has not passed on this card\n",
        config.family().untried_code(device));
  }
  DeviceDescription verified = device;
  verified.allows_untried_code = true;
  for (const Config& other : candidates(problem, verified)) {
    if (!other.family().is_untried(other)) continue;
    return fmt::format("note:      {} is left out until `tegula verify` has passed on this card\n",
                       other.family().untried_code(device));
  }
  return "";
}

}  // namespace tegula::plan
