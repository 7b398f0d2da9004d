#pragma once

#include "plan/geometry.hpp"

namespace tegula::plan {

// Fills in the choices that follow from the rest by rule: tile order, L2 policies, prefetching and
// when the next kernel may start.
Config with_hints(Config config, const Problem& problem, const DeviceDescription& device);

}  // namespace tegula::plan
