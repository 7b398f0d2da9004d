// A product with its configuration fixed and its kernels loaded.
#pragma once

#include <memory>
#include <vector>

#include <tegula/gemm.hpp>

#include "plan/planner.hpp"
#include "runtime/backend.hpp"

namespace tegula::ops {

// Checks all but the pointers' targets, and reduces the call to what decides its plan.
plan::Problem problem_of(const GemmArgs& args);

// The configuration that gemm() uses: a tuned one if there is one, or else the planner's first.
plan::Config choose_config(const plan::Problem& problem, const plan::DeviceDescription& device);

// Every kernel that the configuration launches.
std::vector<runtime::KernelSource> kernel_sources(const plan::Problem& problem,
                                                  const plan::Config& config);

class PreparedGemm {
 public:
  // Compiles what the caches lack. Throws if plan::why_not() objects to the configuration.
  PreparedGemm(runtime::Backend& backend, const plan::Problem& problem, const plan::Config& config);

  // `args` must reduce to the same problem.
  void run(const GemmArgs& args) const;
};

}  // namespace tegula::ops
