// What every part of the cost model needs to know of one run. All its times are in cycles.
#pragma once

#include <algorithm>
#include <cmath>

#include "plan/cost/calibration.hpp"
#include "plan/geometry.hpp"

namespace tegula::plan::cost {

// A maximum with a rounded corner: limits that are close to each other also hinder each other.
inline double slowest(std::initializer_list<double> limits, double sharpness) {
  const double largest = std::max(limits);
  if (largest == 0) return 0;
  double sum = 0;
  for (const double limit : limits) sum += std::pow(limit / largest, sharpness);
  return largest * std::pow(sum, 1 / sharpness);
}

struct Run {
  const Config& config;
  const Problem& problem;
  const DeviceDescription& device;
  const Calibration& fitted;

  bool is_hopper = config.family == Family::hopper;
  Operands operands = operands_of(config, problem);
  kernels::GemmTile tile = tile_of(config, problem);
  kernels::GemmTile loaded = loaded_tile(config, problem);
  int depth = depth_of(config, problem);
  int most_workers = worker_limit(config, problem, device);
  Schedule schedule = schedule_of(config, problem, most_workers);
  Workspace workspace = workspace_of(config, problem, schedule);
  double blocks = 1.0 * schedule.workers * config.cluster.size();
  // The blocks on the busiest SM, and the whole tiles and the steps of the busiest block.
  double crowd = std::min<double>(config.blocks_per_sm, std::ceil(blocks / device.sm_count));
  double waves = std::ceil(1.0 * schedule.whole_tiles / std::min(schedule.workers, most_workers));
  double steps =
      waves * std::ceil(1.0 * schedule.steps / config.cluster.k) + schedule.streamed_steps;
  double all_steps =
      1.0 * schedule.order.count() * config.cluster.sharing_operands() * schedule.steps;

  double busy_share() const { return std::min(1.0, blocks / device.sm_count); }

  // Whether f32 or f64 runs on NVIDIA's portable kernel, whose costs are measured and not fitted.
  bool has_wide_steps() const {
    return !is_hopper && !device.is_amd() && size_of(problem.input) > 2 && !tile.is_tf32;
  }

  bool two_fit() const {
    return is_hopper && hopper_shape(config, problem).blocks_per_sm() > 1 &&
           shared_bytes(config, problem) <= shared_bytes_available(device, 2);
  }

  // Grows from 0 to 1 with the share of the blocks that must wait for room until the prior call's
  // blocks have left.
  double exposed_set_up() const {
    const double room = device.sm_count * (two_fit() ? 2 : 1) - blocks;
    return std::pow(std::clamp(1 - room / blocks, 0.0, 1.0), fitted.set_up_exponent);
  }

  // Blocks that must wait for room take whichever SMs come free first. That fills some groups of
  // SMs, which share a path to L2, and leaves others half empty.
  bool is_scattered() const { return is_hopper && exposed_set_up() > 0; }

  double input_bytes(int lines) const { return 1.0 * lines * depth * size_of(problem.input); }

  double output_bytes() const {
    return 1.0 * problem.batch * problem.m * problem.n * output_bytes_per_sum();
  }

  double tile_output_bytes() const {
    return 1.0 * std::min(tile.m, problem.m) * std::min(tile.n, problem.n) * output_bytes_per_sum();
  }

  double output_bytes_per_sum() const {
    return size_of(problem.output) * (1 + problem.saves + (problem.reads_c ? 1 : 0)) /
           (problem.gated ? 2.0 : 1);
  }

  double tensor_cycles(double multiply_adds) const {
    if (size_of(problem.input) > 2 && !tile.is_tf32)
      return multiply_adds / wide_multiply_adds_per_sm_cycle;
    // Two parts of each float make three products.
    return (tile.is_split ? 1.5 : 1) * multiply_adds /
           multiply_adds_per_sm_cycle(device, problem.input);
  }

  double memory_rate() const { return device.memory_bandwidth / device.clock_rate; }

  int streamed_tiles() const { return schedule.order.count() - schedule.whole_tiles; }

  // How many partial tiles the streamed ones are cut into.
  double parts() const {
    if (schedule.streamed_steps == 0) return 0;
    const double runs = 1.0 * streamed_tiles() * schedule.steps / schedule.streamed_steps;
    return runs + (schedule.steps % schedule.streamed_steps == 0 ? 0 : streamed_tiles() - 1);
  }

  double tile_sum_bytes() const {
    return 1.0 * std::min(tile.m, problem.m) * tile.n * sizeof(float);
  }

  double partial_bytes() const { return parts() * config.cluster.size() * tile_sum_bytes(); }
};

}  // namespace tegula::plan::cost
