#pragma once

#include <vector>

#include "plan/geometry.hpp"

namespace tegula::plan {

// Every configuration on the menu that can run the problem, and has its pinned tile if it has one.
std::vector<Config> candidates(const Problem& problem, const DeviceDescription& device);

}  // namespace tegula::plan
