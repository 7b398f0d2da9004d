// The parts of a main loop's cost that do not depend on its instructions.
#include "plan/cost/traffic.hpp"

namespace tegula::plan::cost {
namespace {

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

double weighted_bytes(const Run& run, const Operand& operand, const OperandLayout& layout,
                      int lines) {
  const auto [rows, columns] = clipped(run, layout, lines);
  return layout.bytes() *
         (line_factor(run, operand, layout) + run.fitted.clipped_row_penalty * rows +
          run.fitted.clipped_column_penalty * columns);
}

// Of one pass over an operand, for the lines that its last tile lacks.
double queue_of_pass(const Run& run, const OperandLayout& layout, int lines) {
  const double panel = layout.panel_columns();
  const int inside = (std::max(lines, 1) - 1) % layout.lines + 1;
  if (layout.major == Major::k)
    return run.fitted.clipped_queue_cycles * (layout.lines - inside) * run.depth / panel;
  return run.fitted.clipped_end_queue_cycles * run.depth *
         std::ceil(layout.panels() - inside / panel);
}

}  // namespace

double decoding_instructions(const Problem& problem) {
  const Packing& packing = problem.packing();
  const detail::RecordLayout layout = {packing};
  const bool is_quick_nvfp4 = packing.format == WeightFormat::nvfp4 && packing.has_modest_scales;
  const bool takes_two = packing.has_zeros || (layout.is_fp4() && !is_quick_nvfp4);
  const double for_scales = (takes_two ? 1.0 : 0.5) * layout.groups();
  if (packing.has_modest_scales)
    return for_scales + (layout.is_fp4() ? 13 : packing.has_zeros ? 13 : 9);
  const bool is_bf16 = problem.input() == DataType::bf16;
  const int for_codes = layout.is_fp4()        ? 13
                        : !layout.is_integer() ? 15
                        : !is_bf16             ? 9
                        : layout.bits() == 4   ? 11
                                               : 14;
  const bool scales_pairs = layout.is_fp4() ? is_bf16 : packing.scale_type == problem.input();
  const bool is_split = packing.format == WeightFormat::int4 && packing.scale_type == DataType::f16;
  return for_scales + for_codes + (scales_pairs ? 4 : is_split ? 10 : 20);
}

double load_bytes(const Run& run) {
  return weighted_bytes(run, run.operands.a, run.loaded.a(), run.problem.m) +
         weighted_bytes(run, run.operands.b, run.loaded.b(), run.problem.n) * run.problem.b_share();
}

double clipped_queue_time(const Run& run) {
  const TileOrder& order = run.schedule.order;
  const double of_b = run.tile.is_packed() ? 0 : queue_of_pass(run, run.loaded.b(), run.problem.n);
  return run.problem.batch *
         (order.columns * queue_of_pass(run, run.loaded.a(), run.problem.m) + order.rows * of_b);
}

double transfer_time(const Run& run, double slowdown, int loads, bool is_lone) {
  const double instructions_per_cycle =
      is_lone ? run.fitted.epilogue_lone_per_cycle : run.fitted.epilogue_per_cycle;
  const double instructions =
      run.problem.epilogue_work().instructions + run.fitted.epilogue_load_instructions * loads;
  return slowest({run.tile_output_bytes() * slowdown / run.fitted.store_bytes_per_cycle,
                  1.0 * run.tile.m * run.tile.d_columns() * instructions / instructions_per_cycle},
                 2);
}

double with_stores_between(const Run& run, double loop, double tile, double transfer) {
  return loop + run.waves * tile + (run.waves - 1) * transfer * run.fitted.burst_slowdown;
}

double with_stores_beside(const Run& run, double loop, double tile, double transfer, double last) {
  const double hidden = run.crowd * run.waves - last;
  const double sharpness =
      run.problem.has_plain_store() ? run.fitted.store_sharpness : run.fitted.epilogue_sharpness;
  return slowest({loop, hidden * std::max(transfer, tile / 2)}, sharpness) +
         tile * (last + hidden * run.fitted.exposed_store_share);
}

}  // namespace tegula::plan::cost
