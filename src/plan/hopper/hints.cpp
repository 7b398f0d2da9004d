// The choices that follow by rule: L2 policies, prefetching, and when the next kernel may start.
#include <algorithm>
#include <cmath>

#include "plan/hopper/family.hpp"

namespace tegula::plan::hopper {
namespace {

void choose_policies(Config& config, const Problem& problem, const DeviceDescription& device) {
  const int matrices = problem.grouping == kernels::Grouping::m ? 1 : problem.batch;
  const int64_t outputs = int64_t{matrices} * problem.m * problem.d_columns();
  // Beside much output, operands that leave first would leave L2 full of lines to write back.
  const double inputs = 1.0 * problem.batch * problem.k * (1.0 * problem.m + problem.n);
  const auto keep = [&](const Operand& operand, int other_extent, int other_tile) {
    const bool is_read_once = other_extent <= other_tile && !operand.broadcast;
    // A cache line that two steps share must outlast the first of them.
    const bool splits_lines =
        operand.order == Order::k_major && operand.pitch_alignment < swizzle_bytes;
    const bool writes_little = (splits_lines ? 16.0 : 4.0) * outputs <= inputs;
    return is_read_once && writes_little ? Keep::briefly : Keep::normal;
  };
  options_of(config).keep_a = keep(problem.a, problem.n, config.tile_n * config.cluster.n);
  options_of(config).keep_b = keep(problem.b, problem.m, config.tile_m * config.cluster.m);
  // A D that fits is left for whoever reads it next.
  options_of(config).keep_d =
      outputs > device.l2_bytes / size_of(problem.output) ? Keep::briefly : Keep::normal;
}

// Enough to keep memory busy between two kernels. More would delay the prior one's last loads, and
// leave too little to do while this one's sums are stored.
int prefetch_steps(const Config& config, const Problem& problem, const Schedule& schedule,
                   const DeviceDescription& device) {
  constexpr double shortest_gap = 0.6e-6;
  constexpr double longest_gap = 1.3e-6;
  constexpr double largest_share = 0.2;
  constexpr int most_bytes_per_block = 96 * 1024;

  const double bytes = operand_bytes(problem);
  // The head start has given memory enough to do.
  if (bytes <= short_read_bytes && !config.repack && is_bound_by_reading(problem, device)) return 1;
  const double wanted = std::clamp(largest_share * bytes, shortest_gap * device.memory_bandwidth,
                                   longest_gap * device.memory_bandwidth);
  const double steps_per_block =
      1.0 * schedule.order.count() * schedule.steps / (schedule.workers * config.cluster.k);
  const double most = std::max(2, most_bytes_per_block / tile_of(config, problem).stage_bytes());
  return static_cast<int>(std::lround(std::clamp(steps_per_block * wanted / bytes, 1.0, most)));
}

// A tiny product is bound by the time that a launch takes. A larger one is slowed by an early
// launch, since the next kernel's blocks then crowd onto the SMs that it leaves idle.
bool is_bound_by_launch(const Config& config, const Problem& problem, const Schedule& schedule,
                        const DeviceDescription& device) {
  constexpr double most_bytes_per_sm = 28 * 1024;
  const double loads = 1.0 * schedule.order.count() * config.cluster.size() * schedule.steps;
  return config.cluster.k == 1 && config.stream == 1 && !config.repack &&
         loads * loaded_tile(config, problem).stage_bytes() <= most_bytes_per_sm * device.sm_count;
}

}  // namespace

void HopperFamily::add_hints(Config& config, const Problem& problem,
                             const DeviceDescription& device) const {
  const Schedule schedule = schedule_of(config, problem, worker_limit(config, problem, device));
  choose_policies(config, problem, device);
  // Nothing can be fetched before the offsets are known.
  if (problem.grouping != kernels::Grouping::none) return;
  options_of(config).prefetch_a = options_of(config).prefetch_b =
      prefetch_steps(config, problem, schedule, device);
  options_of(config).early_launch = is_bound_by_launch(config, problem, schedule, device);
}

}  // namespace tegula::plan::hopper
