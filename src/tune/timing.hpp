// Times contenders on the product that a workbench holds.
#pragma once

#include <span>
#include <vector>

#include "tune/workbench.hpp"

namespace tegula::tuning {

struct Rounds {
  int count = 5;
  double seconds = 0.08;
};

// Seconds a call, from a short warm-up and one round. Good for sorting out slow contenders.
double time_briefly(const Workbench& workbench, const Contender& contender, double round_seconds);

struct Entrant {
  const Workbench* workbench;
  Contender contender;
};

// Each contender's median seconds a call. A GPU's clock reflects what ran just before, so each
// round shuffles the order, and follows an untimed lead-in of the same contender and length.
std::vector<double> race(std::span<const Entrant> entrants, Rounds rounds);
std::vector<double> race(const Workbench& workbench, std::span<const Contender> contenders,
                         Rounds rounds);

// The positions of the `count` least times, the least first.
std::vector<size_t> fastest(std::span<const double> seconds, size_t count);

double median(std::vector<double> values);
double geometric_mean(std::span<const double> values);

double multiply_adds(const GemmArgs& args);

}  // namespace tegula::tuning
