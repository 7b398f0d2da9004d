// How long the busiest SM takes to load, multiply and store its tiles.
#include "plan/cost/traffic.hpp"
#include "plan/portable/family.hpp"

namespace tegula::plan::portable {
namespace {

using cost::Run;
using cost::slowest;

// Whether f32 or f64 runs on an NVIDIA GPU, for which the costs are measured and not fitted.
bool has_wide_steps(const Run& run) {
  return !run.device.is_amd() && size_of(run.problem.input()) > 2 && !run.tile.is_tf32();
}

double shared_read_bytes(const Run& run) {
  const kernels::PortableShape shape = shape_of(run.config, run.problem);
  return 1.0 * run.tile.k * size_of(run.problem.input()) *
         (run.tile.m * shape.warps_n + run.tile.n * shape.warps_m);
}

double multiply_step(const Run& run) {
  const double ideal = run.tensor_cycles(1.0 * run.tile.m * run.tile.n * run.tile.k);
  return slowest({ideal * (run.device.has_wgmma() ? run.fitted.mma_sync_slowdown
                                                  : run.fitted.tensor_slowdown),
                  shared_read_bytes(run) / run.fitted.ldmatrix_bytes_per_cycle},
                 run.fitted.loop_sharpness) +
         run.fitted.portable_step_cycles / run.crowd;
}

// For f32 and f64, whose steps are so long that a block left alone on its SM ends much sooner.
double wide_multiply_time(const Run& run) {
  // Cycles of each step, measured on an H200, less the friction that the model adds. The stall is
  // that of a block with one warp for each scheduler, when no other block fills it.
  struct Costs {
    double step;
    double shared_read_byte;
    double stall;
  };

  constexpr double slowdown = 1.03;
  const Costs costs =
      run.problem.input() == DataType::f32 ? Costs{540, 0.007, 550} : Costs{130, 0, 300};
  const double step = slowdown * run.tensor_cycles(1.0 * run.tile.m * run.tile.n * run.tile.k) +
                      costs.step + costs.shared_read_byte * shared_read_bytes(run);
  const double stall = shape_of(run.config, run.problem).warps() <= 4 ? costs.stall : 0;
  const int last_wave = run.schedule.whole_tiles % run.schedule.workers;
  const double lone_steps = run.crowd == 1                                      ? run.steps
                            : last_wave > 0 && last_wave <= run.device.sm_count ? run.schedule.steps
                                                                                : 0;
  return (run.steps - lone_steps) * run.crowd * step + lone_steps * (step + stall);
}

double load_time(const Run& run) {
  const kernels::PortableShape shape = shape_of(run.config, run.problem);
  const int elements =
      run.tile.k * ((shape.a_aligned ? 0 : run.tile.m) + (shape.b_aligned ? 0 : run.tile.n));
  return slowest({l2_time(run), run.steps * run.fitted.load_latency / (run.config.stages - 1),
                  run.crowd * run.steps * load_bytes(run) / run.fitted.copy_bytes_per_cycle},
                 run.fitted.loop_sharpness) +
         run.steps * elements / run.fitted.elements_per_cycle;
}

double with_stores(const Run& run, double loop) {
  constexpr double wide_slowdown = 1.8;  // a lane stores 16 bytes of f32 or f64 at once
  const bool is_wide = has_wide_steps(run);
  if (is_wide && run.schedule.streamed_steps > 0)
    loop += run.crowd * run.tile_sum_bytes() * wide_slowdown / run.fitted.store_bytes_per_cycle;
  if (run.waves == 0) return loop;
  const double transfer =
      transfer_time(run, is_wide ? wide_slowdown : run.fitted.portable_store_slowdown,
                    run.problem.epilogue_work().column_loads, false);
  const double tile = run.fitted.store_cycles + transfer;
  if (run.crowd == 1) return with_stores_between(run, loop, tile, transfer);
  // Blocks that take turns at the same multipliers end together.
  return with_stores_beside(run, loop, tile, transfer, is_wide ? run.crowd : 1);
}

}  // namespace

Estimate PortableFamily::estimate(const Config& config, const Problem& problem,
                                  const DeviceDescription& device,
                                  const Calibration& fitted) const {
  const Run run = {config, problem, device, fitted};
  const double multiply =
      has_wide_steps(run) ? wide_multiply_time(run) : run.crowd * run.steps * multiply_step(run);
  const double load = load_time(run);
  return estimate_of(run,
                     {.multiply = multiply,
                      .load = load,
                      .busy = with_stores(run, slowest({multiply, load}, fitted.loop_sharpness)),
                      .launch = fitted.portable_launch_cycles,
                      .memory_idle = fitted.portable_launch_cycles,
                      .shared_read_bytes = shared_read_bytes(run),
                      .is_throttled = has_wide_steps(run)});
}

}  // namespace tegula::plan::portable
