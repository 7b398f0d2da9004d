// Preparing for a workload: measuring the best configurations, and compiling kernels in advance.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>

#include <tegula/gemm.hpp>

namespace tegula {

// Is told how many steps of the present phase are done, and how many it has. Any thread may call
// it, but one at a time. If it throws, the work stops with that exception.
using Progress = std::function<void(size_t done, size_t total)>;

struct TuneOptions {
  // How many of the planner's first choices to try.
  int candidates = 32;
  // Each candidate is timed for this long.
  double round_ms = 3;
  // The best few then race in this many longer rounds. With 0, the first times decide.
  int rounds = 3;
  // Whether the winner is used from now on: here at once, and by processes that start later.
  bool store = true;
  Progress progress = {};
  // By default a small ordinary kernel follows each timed call, as in a model, and its time counts.
  bool back_to_back = false;
};

struct TuneResult {
  std::string config;  // the winner
  double seconds = 0;
  double untuned_seconds = 0;  // of the planner's own choice
};

// Finds the fastest configuration for gemm(args) by measuring. It works on operands of its own, so
// the pointers may be null, as in describe(). Plans that exist keep their configuration.
// Throws ErrorCode::device_fault, and stores nothing, if a candidate gives a wrong result.
TuneResult tune(const GemmArgs& args, const TuneOptions& options = {});

struct WarmOptions {
  // A card that need not be here, such as "h100" or "sm_90a". By default, each product's device.
  std::string arch = {};
  // By default the cache folder. Another one can be shipped, and named by TEGULA_CACHE_DIR.
  // The tuning results that count are this folder's.
  std::string folder = {};
  Progress progress = {};
};

// Compiles, on all cores, every kernel that these products need and the folder lacks. The pointers
// may be null. Returns the number of kernels that they need.
size_t warm(std::span<const GemmArgs> products, const WarmOptions& options = {});

}  // namespace tegula
