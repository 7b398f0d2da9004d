#include "plan/cost/traffic.hpp"

namespace tegula::plan::cost {
namespace {

constexpr int sector_bytes = 32;

// Other requests for the same cache lines are merged on their way, the more so the more there are.
double l2_bytes(const Run& run) {
  const auto unmerged = [&](int multicast, int sharers, bool are_neighbours) {
    if (multicast > 1 || !run.merges_requests) return 1.0;
    return run.fitted.never_merged +
           (1 - run.fitted.never_merged) /
               (1 + (sharers - 1) / (are_neighbours ? run.fitted.neighbours_to_merge
                                                    : run.fitted.sharers_to_merge));
  };
  const TileOrder& order = run.schedule.order;
  const Coordinate wave = wave_shape(run.schedule);
  const auto [a, b] = requested(run);
  return a * unmerged(run.config.cluster.n, wave.column, order.column_bands) +
         b * unmerged(run.config.cluster.m, wave.row, !order.column_bands);
}

// Each line belongs to one half of L2, and crosses to the other if any of its readers is there.
double crossing_time(const Run& run) {
  const Coordinate wave = wave_shape(run.schedule);
  const double bytes =
      run.a_bytes() * (1 - std::exp2(-wave.column)) + run.b_bytes() * (1 - std::exp2(-wave.row));
  return (run.problem.batch * bytes + (run.output_bytes() + run.partial_bytes()) / 2) /
         (run.fitted.crossing_bytes_per_sm_cycle * run.device.sm_count);
}

// A tiny operand lies in few of L2's slices, where the requests of all blocks queue up.
double hot_spot_time(const Run& run, const Operand& operand, const OperandLayout& layout, int lines,
                     double bytes, int passes) {
  const double rows = layout.in_memory(lines, run.depth).row;
  const double requests =
      std::max(rows, bytes / swizzle_bytes) *
      (1 + (operand.pitch_alignment < swizzle_bytes ? run.fitted.split_request_penalty : 0));
  return passes * requests * run.fitted.slice_request_cycles /
         std::max(1.0, bytes / run.fitted.bytes_in_one_slice);
}

double read_slowdown(const Run& run, const OperandLayout& layout, int sharers) {
  const double row_bytes = layout.panels() * swizzle_bytes;
  const double short_runs = layout.major == Major::k
                                ? run.fitted.short_run_bytes / (row_bytes * run.config.stages)
                                : run.fitted.short_panel_bytes / row_bytes;
  const bool is_streamed = run.schedule.whole_tiles == 0;
  return 1 + short_runs +
         (is_streamed ? run.fitted.streamed_read_penalty : run.fitted.shared_read_penalty) *
             (1 - 1.0 / sharers);
}

}  // namespace

double line_factor(const Run& run, const Operand& operand, const OperandLayout& layout) {
  const bool starts_mid_line =
      layout.major == Major::mn && layout.lines % layout.panel_columns() != 0;
  const bool splits_lines = operand.pitch_alignment < swizzle_bytes || starts_mid_line;
  const bool starts_mid_sector =
      layout.major == Major::mn && layout.lines * layout.element_bytes % sector_bytes != 0;
  return 1 + (splits_lines ? run.fitted.split_line_penalty : 0) +
         (operand.pitch_alignment < sector_bytes ? run.fitted.split_sector_penalty
          : starts_mid_sector                    ? run.fitted.mid_sector_penalty
                                                 : 0);
}

std::pair<double, double> requested(const Run& run) {
  const auto one_pass = [&](const Operand& operand, const OperandLayout& layout, int lines,
                            double bytes) {
    // Panels are loaded whole, even where they reach into the next tile.
    const double excess =
        1.0 * layout.bytes() / (layout.lines * layout.depth * layout.element_bytes);
    return run.problem.batch * bytes * line_factor(run, operand, layout) *
           (lines > layout.lines ? excess : 1);
  };
  return {one_pass(run.operands.a, run.tile.a(), run.problem.m, run.a_bytes()) *
              run.schedule.order.columns,
          one_pass(run.operands.b, run.tile.b(), run.problem.n, run.b_bytes()) *
              run.schedule.order.rows};
}

double memory_bytes(const Run& run) {
  const TileOrder& order = run.schedule.order;
  const Coordinate wave = wave_shape(run.schedule);
  const double a = run.a_bytes();
  const double b = run.b_bytes();
  const double l2 = run.fitted.usable_l2_share * static_cast<double>(run.device.l2_bytes);
  const double wave_bytes = a * wave.row / order.rows + b * wave.column / order.columns;
  const auto lost = [&](double between_uses) { return between_uses / (between_uses + l2); };
  // The operand that the bands cut is needed again in the next wave, the other in the next band.
  const double a_lost = lost(order.column_bands ? a + wave_bytes : wave_bytes);
  const double b_lost = lost(order.column_bands ? wave_bytes : b + wave_bytes);
  double bytes = a * (1 + a_lost * (1.0 * order.columns / wave.column - 1)) +
                 b * (1 + b_lost * (1.0 * order.rows / wave.row - 1));
  if (run.schedule.streamed_steps > 0 &&
      run.config.stream * run.streamed_tiles() > run.schedule.workers) {
    const double unshared = a * order.columns + b * order.rows;
    // Far beyond L2's size, workers that are out of step share almost nothing.
    const double drifted =
        std::max(run.fitted.drifting_share * lost(wave_bytes), std::pow(lost(wave_bytes), 8));
    bytes += drifted * run.streamed_tiles() / order.count() * (unshared - bytes);
  }
  return run.problem.batch * bytes;
}

double l2_time(const Run& run) {
  const double idle_share =
      run.is_scattered ? run.fitted.scattered_path_share : run.fitted.idle_path_share;
  return std::max({l2_bytes(run) / (run.fitted.l2_bytes_per_sm_cycle * run.device.sm_count) *
                       std::pow(run.busy_share(), -idle_share),
                   hot_spot_time(run, run.operands.a, run.tile.a(), run.problem.m, run.a_bytes(),
                                 run.schedule.order.columns),
                   hot_spot_time(run, run.operands.b, run.tile.b(), run.problem.n, run.b_bytes(),
                                 run.schedule.order.rows)});
}

double memory_time(const Run& run) {
  const Coordinate wave = wave_shape(run.schedule);
  const double a = run.a_bytes();
  const double b = run.b_bytes();
  const double reads = memory_bytes(run) *
                       (a * read_slowdown(run, run.tile.a(), wave.column) +
                        b * read_slowdown(run, run.tile.b(), wave.row)) /
                       std::max(a + b, 1.0);
  const double streaming = (reads + run.output_bytes() * run.fitted.write_slowdown) *
                           run.fitted.memory_slowdown / run.memory_rate();
  const double mean_steps = run.all_steps / std::min<double>(run.blocks, run.device.sm_count);
  const double imbalance =
      1 + run.fitted.imbalance_share * (run.crowd * run.steps / std::max(mean_steps, 1.0) - 1) +
      (run.is_scattered ? run.fitted.scattered_penalty : run.fitted.idle_sm_penalty) *
          (1 - run.busy_share());
  return slowest({slowest({streaming * imbalance, crossing_time(run)}, run.fitted.memory_sharpness),
                  run.steps * run.fitted.memory_latency / run.config.stages},
                 run.fitted.in_flight_sharpness);
}

}  // namespace tegula::plan::cost
