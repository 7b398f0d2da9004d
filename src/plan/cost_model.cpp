#include "plan/cost_model.hpp"

#include <algorithm>
#include <cmath>

namespace tegula::plan {

Estimate estimate(const Config& config, const Problem& problem, const DeviceDescription& device) {
  const Schedule schedule = schedule_of(config, problem, worker_limit(config, problem, device));
  const Workspace workspace = workspace_of(config, problem, schedule);
  const kernels::GemmTile tile = tile_of(config, problem);
  const bool hopper = config.family == Family::hopper;
  const double clock = 1.6e9;
  const int blocks = schedule.workers * config.cluster.size();
  const double crowd = std::ceil(1.0 * blocks / device.sm_count);
  const double waves = std::ceil(1.0 * schedule.whole_tiles / schedule.workers);
  const double steps =
      waves * std::ceil(1.0 * schedule.steps / config.cluster.k) + schedule.streamed_steps;
  const double rows = config.swapped ? tile.n : tile.m;
  const double columns = config.swapped ? tile.m : tile.n;
  Estimate e;
  const double step_cycles =
      rows / 64 * tile.k / 16 * std::max(columns / 2, 20 + columns / 4) * (hopper ? 1 : 2) + 10;
  e.multiply = crowd * steps * std::max(step_cycles, 150.0) / clock;
  const double l2_bytes =
      1.0 * tile.a().bytes() / config.cluster.n + 1.0 * tile.b().bytes() / config.cluster.m;
  e.load = steps * std::max({crowd * tile.stage_bytes() / 80e9, l2_bytes * blocks / 6e12,
                             0.8e-6 / (config.stages - 1)});
  if (!hopper && !config.repack && !(problem.a.aligned && problem.b.aligned)) e.load = steps * 2e-6;
  const double out = 1.0 * problem.m * problem.n * size_of(problem.output);
  e.memory = problem.batch * (2.0 * problem.k * (1.0 * problem.m + problem.n) + out) /
             (0.92 * device.memory_bandwidth);
  const double store =
      0.2e-6 + tile.m * tile.n * size_of(problem.output) / (problem.d.aligned ? 50e9 : 25e9);
  e.extra = 2e-6 + (config.ping_pong ? store : 0);
  if (config.cluster.k > 1) e.extra += 0.5e-6;
  if (workspace.partial_bytes > 0) e.extra += 2e-6 + workspace.partial_bytes / 2e12;
  if (config.repack)
    e.extra +=
        2e-6 + 2.0 * (workspace.a.bytes + workspace.b.bytes) / (0.85 * device.memory_bandwidth);
  const double stores = waves * store;
  const auto norm = [](double a, double b) {
    return std::pow(std::pow(a, 6) + std::pow(b, 6), 1.0 / 6);
  };
  const double loop = norm(e.multiply, e.load);
  e.seconds = e.extra + norm(config.ping_pong || crowd > 1 ? norm(loop, stores / 2) : loop + stores,
                             e.memory);
  return e;
}

}  // namespace tegula::plan
