// The direct kernel is bound by memory, by one block's chain of loads, or by its SM's instructions
// and L1.
#include "plan/cost/narrow.hpp"
#include "plan/direct/family.hpp"

namespace tegula::plan::direct {
namespace {

using kernels::DirectShape;

constexpr double lanes = DirectShape::lanes;
constexpr double warps = DirectShape::threads / lanes;

double cache_lines_in(double bytes) { return std::ceil(bytes / swizzle_bytes); }

// The cache lines that a warp's loads of one step touch.
double lines_touched(const DirectShape& shape, const Sides& sides, int element) {
  const double in_run = std::min<double>(shape.is_k_major() ? shape.slices : shape.across(), lanes);
  const double of_matrix = sides.matrix.order == Order::strided
                               ? lanes
                               : lanes / in_run * cache_lines_in(in_run * shape.width * element);
  const double depths = shape.shuffled_slices();
  const double k_stride = sides.vectors.order == Order::k_major ? 1 : sides.vector_count;
  const double of_vector =
      std::min(depths, cache_lines_in(depths * shape.load_depth() * k_stride * element)) *
      (shape.has_wide_vectors ? 1 : shape.load_depth());
  return shape.turns() * (shape.strips() * of_matrix + shape.vectors * of_vector);
}

// The cycles of a warp's instructions for one step.
double step_issue(const DirectShape& shape, const DeviceDescription& device,
                  const Calibration& fitted) {
  constexpr double instructions_per_load = 4;
  const DataType type = shape.tile.input();
  const double elements = shape.strips() * shape.width;
  const double factors = shape.vectors * shape.load_depth();
  const double loads = shape.strips() + (shape.has_wide_vectors ? shape.vectors : factors);
  const double widening = shape.tile.is_tf32() || detail::is_fp8(type)
                              ? fitted.direct_convert_cycles
                          : size_of(type) <= 2 ? fitted.direct_instruction_cycles
                                               : 0;
  return shape.turns() *
         (loads * instructions_per_load * fitted.direct_instruction_cycles +
          (elements + factors) * widening +
          elements * shape.vectors * lanes / plain_multiply_adds_per_sm_cycle(device, type));
}

}  // namespace

Estimate DirectFamily::estimate(const Config& config, const Problem& problem,
                                const DeviceDescription& device, const Calibration& fitted) const {
  const DirectShape shape = shape_of(config, problem);
  const Sides sides(problem);
  const cost::Shares busiest(schedule_of(config, problem, worker_limit(config, problem, device)),
                             device);
  const int element = size_of(problem.input());

  const double step = std::max(step_issue(shape, device, fitted),
                               lines_touched(shape, sides, element) * fitted.direct_line_cycles);
  const double shuffles = (std::log2(shape.shuffled_slices()) + 1) * shape.own_sums();
  const double outputs = std::ceil(shape.lines() * shape.vectors / lanes);
  const double tile =
      warps * (fitted.direct_tile_cycles + shuffles * fitted.direct_shuffle_cycles) +
      outputs * (fitted.direct_output_cycles + problem.epilogue_work().instructions / 4.0);
  const double issue = busiest.steps_on_sm * warps * step + busiest.tiles_on_sm * tile;
  const double chain =
      busiest.steps * fitted.direct_step_latency + busiest.tiles * fitted.direct_tile_latency;

  const double lines = std::min(shape.lines(), sides.lines);
  const double depth = std::min(config.tile_k, problem.k);
  const double run = (shape.is_k_major() ? depth : lines) * element;
  // A run that is all of a row most likely goes on in the next row.
  const bool is_cut = shape.is_k_major() ? depth < problem.k : lines < sides.lines;
  const double waste = is_cut ? 1 + fitted.direct_run_bytes / run : 1;
  const double load = busiest.steps_on_sm * (lines * waste + shape.vectors) * depth * element /
                      fitted.direct_sm_bytes_per_cycle;
  const double memory = fitted.direct_memory_slowdown * waste * cost::least_bytes(problem) /
                        (device.memory_bandwidth / device.clock_rate);
  const double partial_bytes =
      busiest.crowd * busiest.parts * config.tile_m * config.tile_n * shape.sum_bytes();
  const double fix_up =
      fitted.direct_fix_up_cycles + partial_bytes / fitted.direct_partial_bytes_per_sm_cycle;
  const double extra = fitted.direct_launch_cycles + (busiest.parts > 0 ? fix_up : 0);
  return cost::estimate_of({issue, chain, load, memory, extra}, fitted.direct_sharpness, device);
}

}  // namespace tegula::plan::direct
