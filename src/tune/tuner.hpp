// Finds the fastest of some configurations for the product that a workbench holds.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include <tegula/tune.hpp>

#include "plan/planner.hpp"
#include "tune/workbench.hpp"

namespace tegula::tuning {

// Throws unless the device and the options allow tuning.
void require_tunable(Device device, const TuneOptions& options);

// Compiles what the caches lack. Throws if the configuration cannot run the problem.
Contender contender_for(Device device, const plan::Problem& problem, const plan::Config& config);

struct Trial {
  plan::Config config;
  double seconds = 0;        // 0 if it failed
  std::string failure = {};  // why it did not run, or what is wrong with its result
  bool is_refused = false;   // the device lacks what it needs
};

struct Winner {
  plan::Config config;
  double seconds = 0;
  double untuned_seconds = 0;
};

// Checks the configuration's result, and times it briefly if that is right. Throws only if the
// device has failed, since nothing can run after that.
Trial try_config(Workbench& workbench, const plan::Config& config, const TuneOptions& options);

// Races the best few trials against the planner's own choice, which must have passed, and against
// the stored result that the winner would replace.
Winner pick_winner(Workbench& workbench, std::span<const Trial> trials, const Trial& untuned,
                   const TuneOptions& options);

}  // namespace tegula::tuning
