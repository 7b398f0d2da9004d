#include "plan/cost/estimate.hpp"

#include <array>

#include "plan/cost/traffic.hpp"
#include "plan/pieces.hpp"

namespace tegula::plan {
namespace {

using cost::LoopCost;
using cost::Run;
using cost::slowest;

// Queues for L2 grow with its load, so they hardly delay a kernel that is far from that limit.
double l2_queueing(const Run& run, double busy) {
  const double l2 = l2_time(run);
  return run.fitted.l2_friction * l2 * l2 / std::max({l2, busy, 1.0});
}

// When some of the SMs read a large operand alone, the time varies by up to a third with where
// their blocks land. A near tie should go to a configuration that fills the device.
double caution(const Run& run, double memory) {
  if (run.two_fit && run.crowd == 1 && run.busy_share() > 0.5)
    return run.fitted.crowding_penalty * memory;
  const bool splits_k = run.config.cluster.k > 1 || run.config.stream > 1;
  return !splits_k && run.busy_share() <= 0.6 ? run.fitted.half_busy_penalty * memory : 0;
}

// Partial sums pass through L2 while little else happens, and many of them overflow it.
double exposed_partials(const Run& run) {
  const double bytes = run.partial_bytes();
  const double l2 = run.fitted.partial_l2_share * static_cast<double>(run.device.l2_bytes);
  const double spilled = bytes * bytes * bytes / (bytes * bytes + l2 * l2);
  return bytes / (run.fitted.exposed_partial_bytes_per_sm_cycle * run.device.sm_count) +
         2 * spilled / run.memory_rate();
}

double energy(const Run& run, const LoopCost& loop) {
  if (loop.is_throttled) return 0;
  const auto [a, b] = requested(run);
  const double real =
      run.tensor_cycles(1.0 * run.problem.batch * run.problem.m * run.problem.n * run.depth);
  const double padded = run.tensor_cycles(run.all_steps * run.tile.m * run.tile.n * run.tile.k);
  return run.fitted.multiply_energy * real + run.fitted.padding_energy * (padded - real) +
         run.all_steps * (run.fitted.shared_read_energy * loop.shared_read_bytes +
                          run.fitted.shared_write_energy * run.loaded.stage_bytes()) +
         run.fitted.l2_energy * (a + b + 2 * run.partial_bytes()) +
         run.fitted.lone_request_energy *
             ((run.config.cluster.n > 1 ? 0 : a) + (run.config.cluster.m > 1 ? 0 : b)) +
         run.fitted.memory_energy * (memory_bytes(run) + run.output_bytes());
}

double reduce_time(const Run& run) {
  if (run.config.cluster.k == 1) return 0;
  const double exposed = run.two_fit && run.crowd == 1 ? run.fitted.exposed_reduce_share : 1;
  return exposed * run.waves *
         (run.fitted.reduce_cycles + run.fitted.reduce_cycles_per_block * run.config.cluster.k +
          run.crowd * run.tile_sum_bytes() / run.fitted.reduce_bytes_per_cycle);
}

double fix_up_time(const Run& run) {
  if (run.schedule.streamed_steps == 0) return 0;
  const bool straddles =
      run.streamed_tiles() > 1 && run.schedule.streamed_pitch % run.schedule.streamed_steps != 0;
  return run.fitted.fix_up_cycles +
         run.fitted.fix_up_cycles_per_part * run.parts() / run.streamed_tiles() +
         run.crowd * (straddles ? 2 : 1) * run.tile_sum_bytes() /
             run.fitted.partial_bytes_per_cycle +
         run.partial_bytes() / (run.fitted.fix_up_bytes_per_sm_cycle * run.device.sm_count);
}

double repack_time(const Run& run) {
  if (!run.config.repack) return 0;
  const auto weighted = [&](const Operand& found, int64_t bytes) {
    return static_cast<double>(bytes) *
           (found.order == Order::strided ? run.fitted.transposing_slowdown : 1);
  };
  const double bytes = weighted(run.operands.a, run.workspace.a.bytes) +
                       weighted(run.operands.b, run.workspace.b.bytes + run.workspace.gate.bytes);
  return run.fitted.repack_cycles + run.fitted.repack_slowdown * 2 * bytes / run.memory_rate();
}

// A batch in which every matrix has `share` of the mean group's size.
Problem as_batch(Problem problem, double share) {
  int& extent = problem.grouping == kernels::Grouping::m ? problem.m : problem.k;
  if (problem.grouping == kernels::Grouping::m) problem.batch = std::min(problem.batch, extent);
  extent = static_cast<int>(std::min<double>(extent, std::ceil(share * extent / problem.batch)));
  problem.grouping = kernels::Grouping::none;
  problem.a.broadcast = problem.b.broadcast = false;
  return problem;
}

void add_share(Estimate& sum, const Estimate& part, double share) {
  for (const auto time : {&Estimate::seconds, &Estimate::unthrottled, &Estimate::multiply,
                          &Estimate::load, &Estimate::memory, &Estimate::power, &Estimate::extra}) {
    sum.*time += part.*time * share;
  }
}

Estimate estimate_piece(const Config& config, const Problem& problem,
                        const DeviceDescription& device, const Calibration& calibration) {
  const Family& family = config.family();
  if (problem.grouping == kernels::Grouping::none)
    return family.estimate(config, problem, device, calibration);
  // The groups' sizes are unknown, so it takes the mean over a spread of them.
  constexpr std::array shares = {0.35, 0.7, 0.9, 1.1, 1.3, 1.65};
  Estimate mean = {};
  for (const double share : shares) {
    Problem batch = as_batch(problem, share);
    Config narrowed = config;
    if (problem.grouping == kernels::Grouping::m) {
      const int even = (batch.m - 1) / detail::ceil_div(batch.m, config.tile_m) + 1;
      const int multiplied = std::min(
          config.tile_m, detail::round_up(even, resources_of(config, problem, device).row_grain));
      // A tile that narrows still loads all its rows, which is about a quarter of their cost.
      // Beside decoding, that does not show.
      narrowed.tile_m = multiplied + (problem.packing() ? 0 : (config.tile_m - multiplied) / 4);
      // The rest of a tile holds the next group's rows, which cost as much as its own.
      batch.m = static_cast<int>(std::min<int64_t>(
          detail::ceil_div(int64_t{batch.m}, multiplied) * narrowed.tile_m, problem.m));
    }
    add_share(mean, family.estimate(narrowed, batch, device, calibration), 1.0 / shares.size());
  }
  return mean;
}

}  // namespace

Estimate cost::estimate_of(const Run& run, const LoopCost& loop) {
  const double memory = memory_time(run);
  const double power = energy(run, loop) / run.device.sm_count;
  const double reduce = reduce_time(run);
  const double fix_up = fix_up_time(run);
  const double memory_idle = loop.memory_idle + run.fitted.memory_idle_reduce_share * reduce +
                             run.fitted.memory_idle_fix_up_share * fix_up;
  const double unthrottled =
      slowest(
          {loop.launch + loop.busy + reduce + fix_up + exposed_partials(run), memory + memory_idle},
          run.fitted.memory_sharpness) +
      l2_queueing(run, loop.busy) + run.fitted.memory_friction * memory +
      run.fitted.sm_friction * loop.busy + caution(run, memory);
  const double throttled =
      unthrottled * std::pow(power / unthrottled, run.fitted.throttle_exponent);
  const double repack = repack_time(run);
  const double cycle = 1 / run.device.clock_rate;
  return {
      .seconds = (repack + slowest({unthrottled, throttled}, run.fitted.power_sharpness)) * cycle,
      .unthrottled = (repack + unthrottled) * cycle,
      .multiply = loop.multiply * cycle,
      .load = loop.load * cycle,
      .memory = memory * cycle,
      .power = power * cycle,
      .extra = (loop.launch + reduce + fix_up + repack) * cycle};
}

Estimate estimate(const Config& config, const Problem& problem, const DeviceDescription& device,
                  const Calibration& calibration) {
  const Problem piece = piece_of(config, problem);
  Estimate all = {};
  add_share(all, estimate_piece(config, piece, device, calibration),
            static_cast<double>(piece_count(piece, problem)));
  return all;
}

}  // namespace tegula::plan
