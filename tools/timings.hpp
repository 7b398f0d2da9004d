// Recorded times of configurations, which the cost model is fitted to and judged by.
#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "plan/planner.hpp"

namespace tegula::tools {

// One product on one card.
struct Sweep {
  plan::DeviceDescription device;
  plan::Problem problem;
  // Rounds of a millisecond stay below the power limit. Rounds of 60 ms meet it.
  bool is_brief;
  std::vector<plan::Config> configs = {};
  std::vector<double> seconds = {};

  double predicted(size_t index, const plan::Calibration& calibration) const;
};

// Reads each CARD-KIND.csv of the folder, as `tegula tune --csv` writes them. The kind is "brief",
// "sustained" or "unseen", which is brief too.
std::vector<Sweep> read_sweeps(const std::filesystem::path& folder, std::string_view kind);

// Factors. The model's choice is the configuration of a sweep that it predicts to be fastest.
struct Score {
  double loss;  // of its time over the best, as a geometric mean
  double worst_loss;
  double error;  // between its predicted and measured time, as a geometric mean
};

Score score(std::span<const Sweep> sweeps, const plan::Calibration& calibration = {});

}  // namespace tegula::tools
