// Pure functions from a problem and a device's description to ranked configurations.
#pragma once

#include <string>
#include <vector>

#include "plan/config.hpp"
#include "plan/device_description.hpp"
#include "plan/problem.hpp"

namespace tegula::plan {

struct Candidate {
  Config config;
  double seconds = 0;  // predicted
};

// Every configuration that can run the problem, the best first: that is the fastest, but for near
// ties. Never empty: if a pinned tile
// leaves none, it throws an Error that lists the tiles there are.
std::vector<Candidate> rank(const Problem& problem, const DeviceDescription& device);

// The rule that keeps `config` from running the problem, or "" if it can.
std::string why_not(const Config& config, const Problem& problem, const DeviceDescription& device);

// The problem, tile, pipeline, kernel and the reasons for them, for people to read.
std::string explain(const Config& config, const Problem& problem, const DeviceDescription& device);

}  // namespace tegula::plan
