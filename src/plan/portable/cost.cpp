// How long the busiest SM takes to load, multiply and store its tiles.
#include "plan/cost/traffic.hpp"
#include "plan/portable/family.hpp"

namespace tegula::plan::portable {
namespace {

using cost::Run;
using cost::slowest;

// Whether f32 or f64 runs on an NVIDIA GPU.
bool has_wide_steps(const Run& run) {
  return !run.device.is_amd() && size_of(run.problem.input()) > 2 && !run.tile.is_tf32();
}

double shared_read_bytes(const Run& run) {
  const kernels::PortableShape shape = shape_of(run.config, run.problem);
  return 1.0 * run.tile.k * size_of(run.problem.input()) *
         (run.tile.m * shape.warps_n + run.tile.n * shape.warps_m * run.problem.b_share());
}

double decoding_step(const Run& run) {
  if (!run.tile.is_packed()) return 0;
  const int repeats = run.device.is_amd() ? 1 : shape_of(run.config, run.problem).warps_m;
  return run.fitted.portable_decode_cycles * repeats * run.tile.n *
         cost::decoding_instructions(run.problem);
}

// Those of a step that are not copied 16 bytes at a time.
int lone_elements(const Run& run) {
  const kernels::PortableShape shape = shape_of(run.config, run.problem);
  const kernels::GemmTile staged = shape.staged();
  return run.tile.k * ((shape.a_aligned && staged.a_major == run.tile.a_major ? 0 : run.tile.m) +
                       (shape.b_aligned && staged.b_major == run.tile.b_major ? 0 : run.tile.n));
}

double multiply_step(const Run& run) {
  const double ideal = run.tensor_cycles(1.0 * run.tile.m * run.tile.n * run.tile.k);
  return slowest({ideal * (run.device.has_wgmma() ? run.fitted.mma_sync_slowdown
                                                  : run.fitted.tensor_slowdown),
                  shared_read_bytes(run) / run.fitted.ldmatrix_bytes_per_cycle},
                 run.fitted.loop_sharpness) +
         run.fitted.portable_step_cycles / run.crowd + decoding_step(run) +
         run.fitted.portable_element_cycles * lone_elements(run);
}

// For f32 and f64, whose steps are so long that a block left alone on its SM ends much sooner.
double wide_multiply_time(const Run& run) {
  const Calibration& x = run.fitted;
  const bool is_f32 = run.problem.input() == DataType::f32;
  const double warps = shape_of(run.config, run.problem).warps();
  const TileOrder& order = run.schedule.order;
  const int whole_rows = run.problem.m / run.tile.m;
  const int whole_columns = run.problem.n / run.tile.n;
  const double inside = 1.0 * whole_rows * whole_columns / order.rows / order.columns;
  // Lone elements wait in L1, which a deep ring overflows.
  const int extra_stages = std::max(run.config.stages - 4, 0);
  const double work =
      (is_f32 ? x.f32_slowdown : x.f64_slowdown) *
          run.tensor_cycles(1.0 * run.tile.m * run.tile.n * run.tile.k) +
      (is_f32 ? x.f32_warp_step_cycles : x.f64_warp_step_cycles) * warps +
      (is_f32 ? x.f32_read_byte_cycles : x.f64_read_byte_cycles) * shared_read_bytes(run) +
      (x.wide_element_cycles + x.wide_deep_element_cycles * extra_stages) * lone_elements(run) +
      x.wide_edge_cycles * (1 - inside);
  const double stalls =
      (work * (is_f32 ? x.f32_stall_share : x.f64_stall_share) + x.wide_stall_cycles) * 4 / warps;
  // With so many blocks on the SM.
  const auto step = [&](double blocks) {
    return blocks == 0 ? 0 : blocks * work + stalls / std::pow(blocks, x.wide_sharpness - 1);
  };
  const int whole_waves = run.schedule.whole_tiles / run.schedule.workers;
  const int last_wave = run.schedule.whole_tiles % run.schedule.workers;
  const double loop =
      (1.0 * whole_waves * run.schedule.steps + run.schedule.streamed_steps) * step(run.crowd) +
      run.schedule.steps * step(std::ceil(1.0 * last_wave / run.device.sm_count));
  return loop * (1 + (run.config.repack ? x.wide_repacked_slowdown : 0));
}

// Those among them that each lie in a sector of their own.
int strided_elements(const Run& run) {
  const auto of = [&](const Operand& operand, int lines) {
    return operand.order == Order::strided && !run.config.repack ? lines * run.tile.k : 0;
  };
  return of(run.operands.a, run.tile.m) + of(run.operands.b, run.tile.n);
}

double load_time(const Run& run) {
  const bool is_async = size_of(run.problem.input()) > 2 && !run.device.is_amd();
  const double elements = run.steps * lone_elements(run);
  return slowest(
             {l2_time(run), run.steps * run.fitted.load_latency / (run.config.stages - 1),
              run.crowd * (run.steps * load_bytes(run) / run.fitted.copy_bytes_per_cycle +
                           run.steps * strided_elements(run) * run.fitted.strided_element_cycles +
                           (is_async ? elements / run.fitted.async_elements_per_cycle : 0))},
             run.fitted.loop_sharpness) +
         (is_async ? 0 : elements / run.fitted.elements_per_cycle);
}

double with_stores(const Run& run, double loop) {
  const bool is_wide = has_wide_steps(run);
  const double slowdown =
      is_wide ? run.fitted.wide_store_slowdown : run.fitted.portable_store_slowdown;
  if (is_wide && run.schedule.streamed_steps > 0)
    loop += run.crowd * run.tile_sum_bytes() * slowdown / run.fitted.store_bytes_per_cycle;
  if (run.waves == 0) return loop;
  const double transfer =
      transfer_time(run, slowdown, run.problem.epilogue_work().column_loads, false) +
      (run.fitted.portable_store_sum_cycles +
       (run.problem.d.aligned ? 0 : run.fitted.portable_unaligned_sum_cycles)) *
          run.tile.m * run.tile.n;
  const double tile = run.fitted.portable_tile_cycles + transfer;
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
  // The shared cost of a repack is the Hopper kernel's, which hides part of it.
  const double repacked = 1.0 * run.workspace.a.bytes + run.workspace.b.bytes;
  const double late = fitted.portable_repack_share * repacked / run.memory_rate();
  return estimate_of(run,
                     {.multiply = multiply,
                      .load = load,
                      .busy = with_stores(run, slowest({multiply, load}, fitted.loop_sharpness)),
                      .launch = fitted.portable_launch_cycles + late,
                      .memory_idle = fitted.portable_launch_cycles + late,
                      .shared_read_bytes = shared_read_bytes(run),
                      .is_throttled = has_wide_steps(run)});
}

}  // namespace tegula::plan::portable
