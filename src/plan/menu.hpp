// The configurations that can run a problem: the families propose them, and the rules sift them.
#pragma once

#include <vector>

#include "plan/geometry.hpp"

namespace tegula::plan {

// The most workspace that stream-K may take.
inline constexpr int64_t max_partial_bytes = int64_t{64} << 20;

// The first rule that keeps `config` from running the problem, or null. It trusts no field, since
// a configuration may come from a file.
const char* broken_rule(const Config& config, const Problem& problem,
                        const DeviceDescription& device);

class Menu {
 public:
  const Problem& problem;
  const DeviceDescription& device;
  std::vector<Config> configs = {};

  // Whether it has the pinned tile, if there is one.
  bool wants(const Config& config) const {
    return problem.tile == TileShape{} || problem.tile == TileShape{config.tile_m, config.tile_n};
  }

  // How many blocks with so much shared memory an SM holds, from 1 to `most`.
  int blocks_with(int shared_bytes, int most) const;

  // Adds it with its raster order and hints, unless it breaks a rule or is untried.
  void add(Config config);

  // Also adds it with stream-K, where that may pay.
  void add_schedules(Config config);
};

std::vector<Config> candidates(const Problem& problem, const DeviceDescription& device);

}  // namespace tegula::plan
