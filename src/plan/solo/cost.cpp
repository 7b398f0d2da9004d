// The solo kernel is bound by memory, by one warp's chain of loads, or by its SM's instructions and
// L1.
#include "plan/cost/narrow.hpp"
#include "plan/solo/family.hpp"

namespace tegula::plan::solo {
namespace {

using kernels::SoloShape;

constexpr double lanes = SoloShape::lanes;

// What one warp's step does with an operand.
struct Reading {
  double loads;
  double cache_lines;  // that they touch
  double bytes;        // with what each run costs beside its own

  Reading(const SoloShape& shape, const Operand& operand, int lines, int all_lines, bool is_wide,
          const Problem& problem, const Calibration& fitted)
      : loads(1.0 * lines / SoloShape::lines_together * shape.own_depth() /
              (is_wide ? shape.run() : 1)) {
    const bool is_k_major = operand.order == Order::k_major;
    const double used = std::min(lines, all_lines);
    const double depth = std::min(shape.tile.k, problem.k);
    const double row_bytes = 1.0 * (is_k_major ? problem.k : all_lines) * shape.element_bytes();
    const double rows = is_k_major ? SoloShape::lines_together : SoloShape::lanes_along;
    cache_lines = loads * used / lines * depth / shape.tile.k *
                  std::clamp(rows * row_bytes / swizzle_bytes, 1.0, rows);
    // A run that is all of a row most likely goes on in the next row.
    const bool is_cut = is_k_major ? depth < problem.k : used < all_lines;
    bytes = used * depth * shape.element_bytes() +
            (is_cut ? (is_k_major ? used : depth) * fitted.solo_run_bytes : 0);
  }
};

double multiply_cycles(const SoloShape& shape, const DeviceDescription& device,
                       const Calibration& fitted) {
  const kernels::GemmTile& tile = shape.tile;
  const double multiply_adds = fitted.solo_multiply_slowdown * tile.m * tile.n * tile.k;
  if (tile.is_whole_f32()) {
    const double shuffles = tile.k * (tile.m / 8.0 + tile.n / 4.0);
    return cost::slowest({multiply_adds / plain_multiply_adds_per_sm_cycle(device, tile.input()),
                          shuffles * fitted.solo_shuffle_cycles},
                         3);
  }
  if (tile.input() == DataType::f64)
    return multiply_adds / wide_multiply_adds_per_sm_cycle(device, tile.input());
  // FP8 is widened and promoted.
  return multiply_adds * (detail::is_fp8(tile.input()) ? fitted.solo_fp8_slowdown : 1) /
         multiply_adds_per_sm_cycle(device, tile.input());
}

}  // namespace

Estimate SoloFamily::estimate(const Config& config, const Problem& problem,
                              const DeviceDescription& device, const Calibration& fitted) const {
  const SoloShape shape = shape_of(config, problem);
  const kernels::GemmTile& tile = shape.tile;
  const auto& own = std::get<Options>(config.options);
  const cost::Shares busiest(schedule_of(config, problem, worker_limit(config, problem, device)),
                             device);
  const Reading a(shape, problem.a, tile.m, problem.m, shape.a_is_wide, problem, fitted);
  const Reading b(shape, problem.b, tile.n, problem.n, shape.b_is_wide, problem, fitted);
  const double warps = own.warps();

  const double multiply = multiply_cycles(shape, device, fitted);
  const double step = fitted.solo_step_cycles + (a.loads + b.loads) * fitted.solo_load_cycles +
                      (a.cache_lines + b.cache_lines) * fitted.solo_line_cycles + multiply;
  const double rows = std::min(tile.m, problem.m);
  const int width = shape.d_is_aligned || busiest.parts > 0 ? vector_bytes / shape.sum_bytes() : 1;
  const int across = shape.staging().lanes_across(width);
  const double stores =
      std::ceil(rows * across / (lanes * own.slices)) * detail::ceil_div(tile.n, across * width);
  const double epilogue =
      width * (problem.epilogue_work().instructions + (problem.reads_c ? 8 : 0));
  const double finish =
      fitted.solo_tile_cycles +
      (tile.m + rows) * tile.n * shape.sum_bytes() / swizzle_bytes * fitted.solo_staging_cycles +
      stores * (fitted.solo_store_cycles + epilogue / 4);
  const double issue = warps * (busiest.steps_on_sm * step + busiest.tiles_on_sm * finish);
  const double chain =
      busiest.steps * (fitted.solo_step_latency + (a.loads + b.loads) * fitted.solo_load_latency +
                       multiply * fitted.solo_multiply_latency) +
      busiest.tiles * (fitted.solo_tile_latency + stores * (fitted.solo_store_latency + epilogue));

  // An operand that all tiles share stays in L1.
  const auto through_l2 = [&](const Reading& reading, const Operand& operand, int lines,
                              int sharers) {
    constexpr int64_t resident_bytes = 32 << 10;
    const bool stays = (problem.batch == 1 || operand.broadcast) &&
                       int64_t{lines} * problem.k * shape.element_bytes() <= resident_bytes;
    const double share = (1 + (sharers - 1) * fitted.solo_missed_share) / sharers;
    return reading.bytes * (stays ? std::min(share, 1 / busiest.tiles_on_sm) : share);
  };
  const double columns = std::min(tile.n, problem.n);
  const double written = rows / own.slices *
                         (columns * problem.bytes_per_output() +
                          (columns < problem.n ? fitted.solo_written_run_bytes : 0));
  const double load = warps *
                      (busiest.steps_on_sm * (through_l2(a, problem.a, problem.m, own.warps_n) +
                                              through_l2(b, problem.b, problem.n, own.warps_m)) +
                       busiest.tiles_on_sm * written) /
                      fitted.solo_sm_bytes_per_cycle;
  const double memory = fitted.solo_memory_slowdown * cost::least_bytes(problem) /
                        (device.memory_bandwidth / device.clock_rate);
  const double partial_bytes = busiest.crowd * busiest.parts * std::min(config.tile_m, problem.m) *
                               config.tile_n * shape.sum_bytes();
  const double fix_up =
      fitted.solo_fix_up_cycles + partial_bytes / fitted.solo_partial_bytes_per_sm_cycle;
  const double extra = fitted.solo_launch_cycles + busiest.crowd * fitted.solo_block_cycles +
                       (busiest.parts > 0 ? fix_up : 0);
  return cost::estimate_of({issue, chain, load, memory, extra}, fitted.solo_sharpness, device);
}

}  // namespace tegula::plan::solo
