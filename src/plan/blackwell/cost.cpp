// How long the busiest SM takes to load, multiply and store its tiles.
#include "plan/blackwell/family.hpp"
#include "plan/cost/traffic.hpp"

namespace tegula::plan::blackwell {
namespace {

using cost::Run;
using cost::slowest;

// The tensor cores read a stage once, and in a pair each block has only half of B.
double multiply_step(const Run& run) {
  return std::max({run.tensor_cycles(1.0 * run.tile.m * run.tile.n * run.tile.k),
                   run.loaded.stage_bytes() / run.fitted.blackwell_shared_bytes_per_cycle,
                   run.fitted.blackwell_step_cycles});
}

double load_time(const Run& run) {
  return slowest({l2_time(run), run.steps * run.fitted.load_latency / (run.config.stages - 1),
                  run.steps * load_bytes(run) / run.fitted.blackwell_shared_bytes_per_cycle},
                 run.fitted.loop_sharpness);
}

// Each store but the last runs beside the next tile's loop.
double with_stores(const Run& run, double loop) {
  if (run.waves == 0) return loop;
  const double transfer =
      transfer_time(run, run.problem.d.aligned ? 1 : run.fitted.blackwell_plain_store_slowdown,
                    run.problem.epilogue_work().column_loads, true);
  return with_stores_beside(run, loop, run.fitted.store_cycles + transfer, transfer, 1);
}

}  // namespace

Estimate BlackwellFamily::estimate(const Config& config, const Problem& problem,
                                   const DeviceDescription& device,
                                   const Calibration& fitted) const {
  Run run = {config, problem, device, fitted};
  run.loaded = shape_of(config, problem).staged();
  run.merges_requests = true;
  const double multiply = run.steps * multiply_step(run);
  const double load = load_time(run);
  const double launch =
      fitted.blackwell_launch_cycles + (config.cluster.m > 1 ? fitted.blackwell_pair_cycles : 0);
  return estimate_of(run,
                     {.multiply = multiply,
                      .load = load,
                      .busy = with_stores(run, slowest({multiply, load}, fitted.loop_sharpness)),
                      .launch = launch,
                      .memory_idle = launch,
                      .shared_read_bytes = 1.0 * run.loaded.stage_bytes()});
}

}  // namespace tegula::plan::blackwell
