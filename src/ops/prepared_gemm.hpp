// A product with its configuration fixed and its kernels loaded.
#pragma once

#include <memory>

#include <tegula/gemm.hpp>

#include "ops/gemm_source.hpp"
#include "ops/placement.hpp"
#include "ops/product.hpp"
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
  // Which operands the piece before has left in the workspace.
  struct Kept {
    bool a = false;
    bool b = false;
  };

  void enqueue_pieces(const Product& product, const GemmArgs& args, std::byte* workspace) const;
  void enqueue(Product product, Schedule schedule, Kept kept, const GemmArgs& args,
               std::byte* workspace) const;
  void repack(Product& product, Kept kept, const GemmArgs& args, std::byte* workspace) const;
  // For the kernels before and after the main one, which loop over pieces of work.
  runtime::Launch helper_launch(int64_t pieces, int threads, const GemmArgs& args) const;

  runtime::Backend* backend_;
  plan::Problem problem_;
  plan::Config config_;
  std::optional<plan::Problem> piece_;  // if there are several
  int worker_limit_ = 0;
  Schedule schedule_ = {};
  plan::Workspace workspace_;
  runtime::Launch launch_;
  std::shared_ptr<const runtime::Kernel> gemm_;
  std::shared_ptr<const runtime::Kernel> repack_;
  std::shared_ptr<const runtime::Kernel> row_tiles_;
  std::shared_ptr<const runtime::Kernel> fix_up_;
};

}  // namespace tegula::ops
