// What every part of the cost model needs to know of one run. All its times are in cycles.
#pragma once

#include <algorithm>
#include <cmath>

#include "plan/cost/estimate.hpp"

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

  Operands operands = operands_of(config, problem);
  kernels::GemmTile tile = tile_of(config, problem);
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

  // A family changes these where they do not describe its kernel.
  kernels::GemmTile loaded = tile;  // what a stage receives
  bool two_fit = false;             // the next call's block may start beside this one's
  // Blocks that must wait for room take whichever SMs come free first. That fills some GPCs, whose
  // SMs share a path to L2, and leaves others half empty.
  bool is_scattered = false;
  bool merges_requests = false;  // that several blocks make for the same cache lines

  double busy_share() const { return std::min(1.0, blocks / device.sm_count); }

  double a_bytes() const { return 1.0 * problem.m * depth * size_of(problem.input()); }

  double b_bytes() const {
    return problem.b_share() * problem.n * depth * size_of(problem.input());
  }

  double output_bytes() const {
    return 1.0 * problem.batch * problem.m * problem.n * output_bytes_per_sum();
  }

  double tile_output_bytes() const {
    return 1.0 * std::min(tile.m, problem.m) * std::min(tile.n, problem.n) * output_bytes_per_sum();
  }

  double output_bytes_per_sum() const {
    return problem.bytes_per_output() / (problem.gated ? 2.0 : 1);
  }

  double tensor_cycles(double multiply_adds) const {
    if (size_of(problem.input()) > 2 && !tile.is_tf32())
      return multiply_adds / wide_multiply_adds_per_sm_cycle(device, problem.input());
    // Two parts of each float make three products.
    return (tile.is_split() ? 1.5 : 1) * multiply_adds /
           multiply_adds_per_sm_cycle(device, problem.input());
  }

  double memory_rate() const { return device.memory_bandwidth / device.clock_rate; }

  int streamed_tiles() const { return schedule.order.count() - schedule.whole_tiles; }

  // How many partial tiles the streamed ones are cut into.
  double parts() const {
    if (schedule.streamed_steps == 0) return 0;
    const double runs = 1.0 * streamed_tiles() * schedule.streamed_pitch / schedule.streamed_steps;
    return runs +
           (schedule.streamed_pitch % schedule.streamed_steps == 0 ? 0 : streamed_tiles() - 1);
  }

  double tile_sum_bytes() const {
    return 1.0 * std::min(tile.m, problem.m) * tile.n * sum_bytes(problem);
  }

  double partial_bytes() const { return parts() * config.cluster.size() * tile_sum_bytes(); }
};

// A family's account of its busiest SM.
struct LoopCost {
  double multiply;
  double load;
  double busy;         // with both of those and the stores
  double launch;       // until the loop starts
  double memory_idle;  // between two calls
  // What the matrix instructions of one step read from shared memory.
  double shared_read_bytes;
  // The costs are those at the power limit already.
  bool is_throttled = false;
};

// Adds the memory's limits, the power limit, and the kernels before and after the main one.
Estimate estimate_of(const Run& run, const LoopCost& loop);

// About how many instructions a lane takes to decode 8 packed weights.
double decoding_instructions(const Problem& problem);

// A tile's bytes of A and B, weighted by how slowly they load.
double load_bytes(const Run& run);

// TMA asks for the matrix's own address in place of each row that it clips, so those queue up.
double clipped_queue_time(const Run& run);

// To finish one tile's sums and move them out. `loads` are the epilogue's that a thread makes for
// each sum. A lone warpgroup leaves more of the issue slots empty.
double transfer_time(const Run& run, double slowdown, int loads, bool is_lone);

// A loop with its stores, if they interrupt it, and if another warpgroup or block multiplies
// meanwhile. `tile` is all that one store takes, and the `last` of them have nothing to hide
// behind.
double with_stores_between(const Run& run, double loop, double tile, double transfer);
double with_stores_beside(const Run& run, double loop, double tile, double transfer, double last);

}  // namespace tegula::plan::cost
