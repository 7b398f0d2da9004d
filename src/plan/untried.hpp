// Kernels that have been compiled and emulated for a card, but have never run on one. The planner
// leaves them out until `tegula verify` has passed there. A configuration may still name them.
#pragma once

#include <string>
#include <vector>

#include "plan/family.hpp"

namespace tegula::plan {

// The families that have such code for the device.
std::vector<const Family*> untried_families(const DeviceDescription& device);

// A line for explain(), or "" if no such code is left out or named.
std::string note_on_untried(const Config& config, const Problem& problem,
                            const DeviceDescription& device);

}  // namespace tegula::plan
