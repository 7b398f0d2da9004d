// Products of every type, layout, alignment, batch and proportion.
#pragma once

#include <vector>

#include "tools/shape.hpp"

namespace tegula::tools {

// A seed gives the same shapes everywhere, and more of them start with the same ones.
std::vector<Shape> random_shapes(int64_t count, int64_t seed);

}  // namespace tegula::tools
