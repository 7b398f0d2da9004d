// The thin kernel is bound by its SM's issue slots or banks, by one block's chain of waits, or by
// memory.
#include <array>

#include "plan/cost/narrow.hpp"
#include "plan/thin/family.hpp"

namespace tegula::plan::thin {
namespace {

using cost::slowest;
using kernels::ThinShape;

constexpr int lanes = 32;

// The passes over the banks that the first warp needs to load one element of an operand.
double bank_passes(const Block& block, const Staged& operand, const kernels::ThreadAxis& axis,
                   int element) {
  constexpr int banks = 32;
  const int word_bytes = std::max(element, 4);
  const int count = std::min(lanes, block.threads.active);
  std::array<int, lanes> words = {};
  for (int lane = 0; lane < count; ++lane) {
    words.at(lane) = (block.threads.matrices.of(lane) * operand.layout.matrix_pitch +
                      block.threads.slices.of(lane) * operand.k_pitch(operand.layout, element) +
                      axis.of(lane) * operand.line_pitch(operand.layout, element)) /
                     word_bytes;
  }
  std::ranges::sort(words);
  std::array<int, banks> uses = {};
  for (int i = 0; i < lanes; ++i) {
    if (i == 0 || words.at(i) != words.at(i - 1)) ++uses.at(words.at(i) % (banks * 4 / word_bytes));
  }
  return std::ranges::max(uses);
}

double runs_of(const Staged& operand) {
  return operand.layout.run == RunKind::box ? 1
                                            : operand.box.matrices * operand.layout.runs_per_matrix;
}

double pieces_of(const Staged& operand) { return runs_of(operand) * operand.layout.pieces_per_run; }

}  // namespace

Estimate ThinFamily::estimate(const Config& config, const Problem& problem,
                              const DeviceDescription& device, const Calibration& fitted) const {
  const Block block(config, problem);
  const kernels::GemmTile own = shape_of(problem).tile;
  const cost::Shares busiest(schedule_of(config, problem, worker_limit(config, problem, device)),
                             device);
  const int element = size_of(problem.input());

  // Of one step, and of one tile.
  const double slices = block.threads.slices.count;
  const double turns = std::ceil(block.depth / slices);
  const double warp_turns = std::ceil(1.0 * block.threads.active / lanes) * turns;
  const double outputs = block.tile.matrices * block.tile.rows * block.tile.columns;
  const double warps = ThinShape::threads / double{lanes};
  double copy = 0;
  double copy_wait = 0;
  double read = 0;
  for (const Staged* operand : {&block.a, &block.b}) {
    const bool is_strided = operand->layout.run == RunKind::element;
    const bool is_plain =
        operand->layout.run > RunKind::row || (!is_strided && operand->box.matrices == 1);
    const double passes = std::ceil(pieces_of(*operand) / ThinShape::threads);
    copy += std::ceil(pieces_of(*operand) / lanes) *
            (is_plain ? fitted.thin_piece_cycles : fitted.thin_element_cycles);
    copy_wait += passes * (is_strided ? fitted.memory_latency / 2 : fitted.thin_piece_latency);
    read += pieces_of(*operand) * (is_strided ? 32 : vector_bytes) +
            runs_of(*operand) * fitted.thin_run_bytes;
  }
  const double widening = own.is_tf32() || detail::is_fp8(own.input()) ? fitted.thin_convert_cycles
                          : element <= 2                               ? fitted.thin_widen_cycles
                                                                       : 0;
  const double turn = (own.m + own.n) * (fitted.thin_load_cycles + widening) +
                      fitted.thin_multiply_slowdown * own.m * own.n * lanes /
                          plain_multiply_adds_per_sm_cycle(device, problem.input());
  const double passes = own.m * bank_passes(block, block.a, block.threads.rows, element) +
                        own.n * bank_passes(block, block.b, block.threads.columns, element);
  const double multiply = warp_turns * slowest({turn, passes * fitted.thin_bank_cycles}, 4);
  const bool is_flat = busiest.parts == 0 && problem.has_plain_store() &&
                       !problem.scaling().any() &&
                       (block.tile.columns == problem.n || block.tile.rows == 1);
  const double finish = std::ceil(outputs / lanes) *
                        ((is_flat ? fitted.thin_flat_output_cycles : fitted.thin_output_cycles) +
                         (slices - 1) * fitted.thin_slice_cycles +
                         (problem.epilogue_work().instructions + (problem.reads_c ? 8 : 0)) / 4.0);
  const double issue = busiest.steps_on_sm * (copy + multiply + warps * fitted.thin_step_cycles) +
                       busiest.tiles_on_sm * (finish + warps * fitted.thin_tile_cycles);

  const double chain =
      busiest.steps * (fitted.thin_step_latency + copy_wait + turns * fitted.thin_turn_latency) +
      busiest.tiles * (fitted.thin_tile_latency + std::ceil(outputs / ThinShape::threads) *
                                                      ((is_flat ? fitted.thin_flat_output_latency
                                                                : fitted.thin_output_latency) +
                                                       slices * fitted.thin_slice_latency));

  const double memory = fitted.thin_memory_slowdown * cost::least_bytes(problem) /
                        (device.memory_bandwidth / device.clock_rate);
  const double load =
      (busiest.steps_on_sm * read + busiest.tiles_on_sm * outputs * problem.bytes_per_output()) /
      fitted.thin_sm_bytes_per_cycle;
  const double extra =
      fitted.thin_launch_cycles +
      (busiest.parts == 0 ? 0
                          : fitted.thin_fix_up_cycles +
                                busiest.crowd * busiest.parts * block.tile.rows * config.tile_n *
                                    sum_bytes(problem) / fitted.thin_partial_bytes_per_sm_cycle);
  return cost::estimate_of({issue, chain, load, memory, extra}, fitted.thin_sharpness, device);
}

}  // namespace tegula::plan::thin
