#pragma once

#include "plan/geometry.hpp"

namespace tegula::plan {

// A configuration's predicted time, and the limits that it comes from. All are in seconds.
struct Estimate {
  double seconds = 0;
  double unthrottled = 0;  // in a burst too short to meet the power limit
  double multiply = 0;     // of the busiest SM's tensor cores
  double load = 0;         // of its operands, through L2
  double memory = 0;       // of all traffic to and from device memory
  double power = 0;        // of the energy that it all takes, at the power limit
  double extra = 0;        // launch, repacking and adding up split sums
};

Estimate estimate(const Config& config, const Problem& problem, const DeviceDescription& device,
                  const Calibration& calibration = {});

}  // namespace tegula::plan
