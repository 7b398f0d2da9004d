// A product with its configuration fixed and its kernels loaded.
#pragma once

#include <memory>

#include <tegula/gemm.hpp>

#include "ops/gemm/launches.hpp"
#include "ops/gemm/placement.hpp"
#include "plan/pieces.hpp"
#include "plan/planner.hpp"
#include "runtime/backend.hpp"
#include "runtime/refusal.hpp"

namespace tegula::ops {

// Checks all but the pointers' targets, and reduces the call to what decides its plan.
plan::Problem problem_of(const GemmArgs& args);

// The configuration that gemm() uses: a tuned one if there is one, or else the planner's first.
plan::Config choose_config(const plan::Problem& problem, const plan::DeviceDescription& device);

// The problem within what the device has turned out to allow.
plan::Problem without(runtime::Refusal::Of refused, const plan::Config& config,
                      plan::Problem problem);

class PreparedGemm {
 public:
  // Compiles what the caches lack. Throws if plan::why_not() objects to the configuration. This
  // and run() throw a runtime::Refusal if the device does.
  PreparedGemm(runtime::Backend& backend, const plan::Problem& problem, const plan::Config& config);

  // `args` must reduce to the same problem.
  void run(const GemmArgs& args) const { run(normalize(args), args); }

  void run(const Product& product, const GemmArgs& args) const;

  bool serves(const runtime::Backend& backend, const plan::Problem& problem) const {
    return &backend == backend_ && problem == problem_;
  }

  const plan::Problem& problem() const { return problem_; }

  const plan::Config& config() const { return config_; }

 private:
  struct Loaded {
    const Launcher* launcher;
    std::shared_ptr<const runtime::Kernel> kernel;
  };

  void enqueue_pieces(const Product& product, const GemmArgs& args, std::byte* workspace) const;
  void enqueue(Call call) const;

  runtime::Backend* backend_;
  plan::Problem problem_;
  plan::Config config_;
  std::optional<plan::Problem> piece_;  // if there are several
  int worker_limit_ = 0;
  bool is_persistent_ = true;
  kernels::Schedule schedule_ = {};
  plan::Workspace workspace_;
  runtime::Launch main_;
  std::vector<Loaded> launches_;
};

}  // namespace tegula::ops
