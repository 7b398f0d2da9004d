#include "plan/cost/main_loop.hpp"

#include "plan/cost/traffic.hpp"

namespace tegula::plan::cost {
namespace {

constexpr int instruction_depth_bytes = 32;  // of K, in one wgmma or mma.sync
// Stores matter most where K is tiny. Fitted to those timings, this would hide too little of them.
constexpr double store_sharpness = 3;
constexpr double wide_store_slowdown = 1.8;  // a lane stores 16 bytes of f32 or f64 at once

// Blocks that start while the prior kernel's are still there tend to pair up on the idle SMs.
double sharing(const Run& run) {
  if (run.crowd > 1 || !run.two_fit()) return run.crowd;
  return 1 + run.fitted.pairing * std::min(1.0, 2 * run.blocks / run.device.sm_count);
}

// What the tensor cores wait while sums are promoted. These rates are measured, not fitted.
double promotion_step(const Run& run) {
  if (!run.tile.promotes) return 0;
  // Columns that do not share a scale pass theirs from lane to lane.
  const bool shuffles = run.tile.scaling.any() &&
                        hopper_shape(run.config, run.problem).columns_sharing_a_scale() == 1;
  const double sums_per_cycle = shuffles ? 16 : run.config.swapped ? 120 : 170;
  return 1.0 * run.tile.m * run.tile.n * run.tile.k * size_of(run.problem.input) / swizzle_bytes /
         sums_per_cycle;
}

// Gathered rows pass the banks twice, so that shared memory limits all but the widest tiles.
double gathering_step(const Run& run) {
  const OperandLayout rows = run.config.swapped ? run.tile.b() : run.tile.a();
  if (!run.tile.is_tf32 || rows.major == Major::k) return 0;
  constexpr double bytes_per_cycle = 145;  // measured, not fitted
  return (shared_read_bytes(run) + rows.bytes() + run.loaded.stage_bytes()) / bytes_per_cycle;
}

double multiply_step(const Run& run) {
  const double ideal = run.tensor_cycles(1.0 * run.tile.m * run.tile.n * run.tile.k);
  if (!run.is_hopper) {
    return slowest({ideal * (run.device.has_wgmma() ? run.fitted.mma_sync_slowdown
                                                    : run.fitted.tensor_slowdown),
                    shared_read_bytes(run) / run.fitted.ldmatrix_bytes_per_cycle},
                   run.fitted.loop_sharpness) +
           run.fitted.portable_step_cycles / run.crowd;
  }
  const double columns = run.config.swapped ? run.tile.m : run.tile.n;
  const double instructions = (run.config.swapped ? run.tile.n : run.tile.m) * 1.0 / wgmma_rows *
                              run.tile.k * size_of(run.problem.input) / instruction_depth_bytes;
  const double narrow = instructions * (run.fitted.narrow_wgmma_cycles +
                                        run.fitted.narrow_wgmma_per_column * columns);
  const bool is_lone = run.crowd == 1 && (run.config.consumers == 1 || run.config.ping_pong);
  return std::max({ideal * run.fitted.tensor_slowdown, narrow, gathering_step(run)}) +
         promotion_step(run) + (is_lone ? run.fitted.lone_consumer_cycles : 0);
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
      run.problem.input == DataType::f32 ? Costs{540, 0.007, 550} : Costs{130, 0, 300};
  const double step = slowdown * run.tensor_cycles(1.0 * run.tile.m * run.tile.n * run.tile.k) +
                      costs.step + costs.shared_read_byte * shared_read_bytes(run);
  const double stall = portable_shape(run.config, run.problem).warps() <= 4 ? costs.stall : 0;
  const int last_wave = run.schedule.whole_tiles % run.schedule.workers;
  const double lone_steps = run.crowd == 1                                      ? run.steps
                            : last_wave > 0 && last_wave <= run.device.sm_count ? run.schedule.steps
                                                                                : 0;
  return (run.steps - lone_steps) * run.crowd * step + lone_steps * (step + stall);
}

// Of one tile. A lone warpgroup leaves more of the issue slots empty.
double formula_time(const Run& run) {
  const bool is_lone = run.is_hopper && (run.config.consumers == 1 || run.config.ping_pong);
  const double instructions_per_cycle = is_lone ? 80 : 110;
  constexpr int instructions_per_load = 10;  // with the time that it waits
  const int instructions = run.problem.epilogue_work.instructions +
                           instructions_per_load * loads_along_accumulator(run.config, run.problem);
  return 1.0 * run.tile.m * run.tile.d_columns() * instructions / instructions_per_cycle;
}

// The share of an operand's tiles that lies outside the matrix, along its rows and its columns.
std::pair<double, double> clipped(const Run& run, const OperandLayout& layout, int lines) {
  // Every block meets the end of K, but only some the last lines, and with few waves those lag.
  const auto outside = [&](int64_t extent, int64_t span, bool is_lines) {
    // Panels are loaded whole, so a tile's may reach into the next tile.
    const int64_t stride = is_lines ? layout.lines : span;
    const int64_t tiles = detail::ceil_div(std::max<int64_t>(extent, 1), stride);
    const double at_edge = static_cast<double>((tiles - 1) * stride + span - extent) / span;
    const double mean = at_edge / tiles;
    return is_lines ? mean + (at_edge - mean) * run.fitted.edge_share / std::max(run.waves, 1.0)
                    : mean;
  };
  const Coordinate extent = layout.in_memory(lines, run.depth);
  return {
      outside(extent.row, layout.panel_rows(), layout.major == Major::k),
      outside(extent.column, layout.panels() * layout.panel_columns(), layout.major == Major::mn)};
}

// A tile's bytes, weighted by how slowly they load.
double load_bytes(const Run& run, const Operand& operand, const OperandLayout& layout, int lines) {
  const auto [rows, columns] = clipped(run, layout, lines);
  return layout.bytes() *
         (line_factor(run, operand, layout) + run.fitted.clipped_row_penalty * rows +
          run.fitted.clipped_column_penalty * columns);
}

// A tile whose size has few factors of two leaves in many small TMA boxes.
double small_box_time(const Run& run) {
  if (!run.is_hopper || !run.problem.d.aligned) return 0;
  const StagingLayout staging = hopper_shape(run.config, run.problem).staging();
  const double boxes = 1.0 * run.tile.m * run.tile.d_columns() /
                       (stored_box_rows(run.config, run.problem) * staging.box_columns());
  return boxes * run.fitted.store_box_cycles +
         run.tile_output_bytes() / run.fitted.store_bytes_per_cycle * run.fitted.short_store_bytes *
             (1.0 / staging.row_bytes() - 1.0 / swizzle_bytes);
}

}  // namespace

double shared_read_bytes(const Run& run) {
  const int line_bytes = run.tile.k * size_of(run.problem.input);
  if (!run.is_hopper) {
    const kernels::PortableShape shape = portable_shape(run.config, run.problem);
    return 1.0 * line_bytes * (run.tile.m * shape.warps_n + run.tile.n * shape.warps_m);
  }
  const double rows = run.config.swapped ? run.tile.n : run.tile.m;
  const double columns = run.config.swapped ? run.tile.m : run.tile.n;
  return line_bytes * (rows + columns * rows / wgmma_rows);
}

double multiply_time(const Run& run) {
  return run.has_wide_steps() ? wide_multiply_time(run)
                              : sharing(run) * run.steps * multiply_step(run);
}

double load_time(const Run& run) {
  const double through_l2 = l2_time(run);
  const double bytes = load_bytes(run, run.operands.a, run.loaded.a(), run.problem.m) +
                       load_bytes(run, run.operands.b, run.loaded.b(), run.problem.n);
  const double latency =
      run.fitted.load_latency +
      (run.config.cluster.sharing_operands() > 1 ? run.fitted.multicast_latency : 0);
  const double waiting = run.steps * latency / (run.config.stages - 1);
  if (!run.is_hopper) {
    const kernels::PortableShape shape = portable_shape(run.config, run.problem);
    const int elements =
        run.tile.k * ((shape.a_aligned ? 0 : run.tile.m) + (shape.b_aligned ? 0 : run.tile.n));
    return slowest({through_l2, waiting,
                    run.crowd * run.steps * bytes / run.fitted.copy_bytes_per_cycle},
                   run.fitted.loop_sharpness) +
           run.steps * elements / run.fitted.elements_per_cycle;
  }
  const int signals = run.config.cluster.sharing_operands() *
                      hopper_shape(run.config, run.problem).consumers_per_tile() *
                      warpgroup_threads / run.device.warp_size;
  const int boxes = run.tile.a().panels() + run.tile.b().panels();
  return slowest(
      {through_l2, waiting, sharing(run) * run.steps * bytes / run.fitted.sm_bytes_per_cycle,
       run.steps * (run.fitted.producer_step_cycles + boxes * run.fitted.producer_box_cycles +
                    signals * run.fitted.signal_cycles)},
      run.fitted.loop_sharpness);
}

double with_stores(const Run& run, double loop) {
  if (run.has_wide_steps() && run.schedule.streamed_steps > 0) {
    loop +=
        run.crowd * run.tile_sum_bytes() * wide_store_slowdown / run.fitted.store_bytes_per_cycle;
  }
  if (run.config.cluster.k > 1 || run.waves == 0) return loop;
  const double slowdown = run.has_wide_steps()     ? wide_store_slowdown
                          : !run.is_hopper         ? run.fitted.portable_store_slowdown
                          : !run.problem.d.aligned ? run.fitted.plain_store_slowdown
                                                   : 1;
  const double transfer = slowest(
      {run.tile_output_bytes() * slowdown / run.fitted.store_bytes_per_cycle, formula_time(run)},
      2);
  const bool is_narrow =
      run.is_hopper && hopper_shape(run.config, run.problem).staging().span_bytes < swizzle_bytes;
  const double tile = run.fitted.store_cycles + small_box_time(run) +
                      transfer * (is_narrow ? run.fitted.narrow_store_slowdown : 1);
  if (!run.config.ping_pong && run.crowd == 1) {
    // Only a plain epilogue holds chunks back for the next tile. This share is measured.
    const double unheld = run.is_hopper && !run.problem.epilogue.empty() ? 0.25 : 0;
    return loop + run.waves * tile +
           (run.waves - 1) * transfer * (run.fitted.burst_slowdown + unheld);
  }
  // Blocks that take turns at the same multipliers end together.
  const double last = run.has_wide_steps() ? run.crowd : 1;
  const double hidden = run.crowd * run.waves - last;
  return slowest({loop, hidden * std::max(transfer, tile / 2)}, store_sharpness) +
         tile * (last + hidden * run.fitted.exposed_store_share);
}

}  // namespace tegula::plan::cost
