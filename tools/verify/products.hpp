// Checks of whole products, against an f64 reference.
#pragma once

#include <memory>

#include "plan/config.hpp"
#include "tools/baseline.hpp"
#include "tools/verify/check.hpp"

namespace tegula::tools {

struct ProductTrial {
  Shape shape;
  plan::Config config;
  bool is_raced = false;
};

// For each family, products of every type, layout and fusion that it takes. Untried code gets each
// of its kernels and schedules. `with_races` adds a few that fill a GPU.
std::vector<ProductTrial> product_trials(plan::DeviceDescription device, bool with_races);

// `baseline` may be null.
Check check_of(const ProductTrial& trial, const std::shared_ptr<tuning::Workbench>& workbench,
               const std::shared_ptr<Baseline>& baseline);

}  // namespace tegula::tools
