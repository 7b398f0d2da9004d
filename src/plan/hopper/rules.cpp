#include <algorithm>

#include "plan/hopper/family.hpp"

namespace tegula::plan::hopper {
namespace {

constexpr int max_box_extent = 256;

using kernels::Grouping;
using kernels::wgmma_width_grain;

// What a consumer thread needs beside its sums. Wide outputs are staged through more addresses,
// and an epilogue holds what it loads.
int working_registers(const Config& config, const Problem& problem) {
  const kernels::HopperShape shape = shape_of(config, problem);
  const bool scales_in_epilogue = problem.scaling().any() && !problem.scales_change_along_k();
  const bool is_plain =
      size_of(problem.output) == 2 && problem.epilogue.empty() && !scales_in_epilogue;
  const bool is_light = size_of(problem.output) == 2 && problem.d.aligned &&
                        problem.input_count() == 0 && problem.saves() == 0 &&
                        problem.sides().empty() && problem.epilogue_work().instructions <= 16 &&
                        loads_along_accumulator(config, problem) == 0;
  // A wide C comes in many chunks, each with addresses of its own.
  const bool reads_wide_c = problem.reads_c && size_of(problem.output) > 2;
  const int storing = (is_plain   ? 32
                       : is_light ? 40
                                  : 56) +
                      (reads_wide_c ? shape.accumulator_registers() / 8 : 0);
  if (shape.tile.is_packed()) return std::max(storing, shape.decoding_registers());
  if (!shape.tile.promotes) return storing;

  // Each scale has an address, its value, and the next step's.
  const int sharing = shape.columns_sharing_a_scale();
  const int scales = 2 * shape.accumulator_rows() / wgmma_rows +
                     detail::ceil_div(shape.accumulator_columns(), sharing > 1 ? sharing : 32);
  return std::max(storing - shape.promoted_registers(),
                  24 + (shape.tile.scaling().any() ? 4 * scales : 0));
}

bool slices_evenly(const OperandLayout& layout, int sharers) {
  return layout.panel_rows() % sharers == 0 && layout.panel_rows() / sharers <= max_box_extent;
}

const char* broken_gate_rule(const kernels::HopperShape& shape) {
  if (shape.swapped && shape.tile.n % (2 * wgmma_rows * shape.consumers_per_tile()) != 0)
    return "a swapped tile with a gate gives each consumer halves of whole 64s";
  if (shape.gap() > 0 && size_of(shape.tile.input()) != 2)
    return "a swapped tile with a gate has one consumer, unless its type has 16 bits";
  const OperandLayout half = shape.tile.b_part();
  if (half.lines % (half.major == Major::k ? swizzle_rows : half.panel_columns()) != 0) {
    return "the gate's half of a tile starts at a whole panel";
  }
  return nullptr;
}

}  // namespace

bool can_flex(const Problem& problem) {
  return size_of(problem.input()) == 2 && problem.grouping == Grouping::none &&
         !problem.scales_change_along_k();
}

bool can_transpose(const Problem& problem) {
  const auto is_transposed = [](const Operand& operand) {
    return operand.order == Order::mn_major && operand.aligned;
  };
  return problem.a_format.multiplied == kernels::Multiplied::tf32 && is_transposed(problem.a) &&
         is_transposed(problem.b);
}

bool takes_deep_steps(const Config& config, const Problem& problem) {
  if (problem.scales_change_along_k() || options_of(config).transposing ||
      repack_mode(config, problem) == kernels::RepackMode::spread)
    return false;
  // Otherwise the parts of K, or the zeros that end it, would depend on the tile.
  return problem.fixed_split == 0 || (problem.grouping != Grouping::k &&
                                      problem.k % (config.tile_k * problem.fixed_split) == 0);
}

const char* HopperFamily::objection(const Problem& problem, const DeviceDescription& device) const {
  if (!device.has_wgmma()) return "the Hopper kernel needs sm_90a";
  if (problem.is_wide()) return "wgmma takes neither f64 nor whole f32";
  if (problem.k == 0) return "TMA cannot describe an empty operand";
  if (!problem.limits.has_tensor_maps) return "the driver refuses its tensor maps";
  return nullptr;
}

const char* HopperFamily::objection(const Config& config, const Problem& problem,
                                    const DeviceDescription& /*device*/) const {
  const Options& own = options_of(config);
  if (problem.fixed_split > 0 && config.cluster.k != problem.fixed_split)
    return "batch invariance fixes how K is split";
  if (own.transposing && !can_transpose(problem))
    return "transposing is for tf32 whose operands are both transposed and aligned";
  if (own.transposing && (own.ping_pong || own.consumers > 2))
    return "a transposing kernel has 1 or 2 consumers, which do not take turns";
  if (!config.repack && needs_repack(config, problem)) {
    return "TMA needs operands whose address and strides are multiples of 16 bytes";
  }
  if (problem.has_totals() && (config.cluster.k > 1 || config.stream > 1))
    return "totals are folded over whole tiles, so K is not split";
  if (own.consumers < 1 || own.consumers > 3) return "there are 1 to 3 consumers";
  if (own.ping_pong && own.consumers != 2) return "ping-pong takes 2 consumers";
  if (!is_power_of_two(config.tile_k * size_of(problem.input()), 128, 512)) {
    return "the tile's K is 128, 256 or 512 bytes";
  }

  if (config.tile_k * size_of(problem.input()) > swizzle_bytes &&
      !takes_deep_steps(config, problem)) {
    return "this product takes 128 bytes of K at a time";
  }

  if (own.flexible &&
      !(own.swapped && can_flex(problem) && config.tile_m % wgmma_width_grain == 0)) {
    return "a flexible tile is swapped and a multiple of 8 high, for 16-bit types with no groups";
  }

  if (problem.packing() && !(own.swapped && config.cluster.m == 1))
    return "packed weights are swapped, and never multicast";

  const kernels::HopperShape shape = shape_of(config, problem);
  if (const char* rule = problem.gated ? broken_gate_rule(shape) : nullptr) return rule;
  const int rows = own.swapped ? config.tile_n : config.tile_m;
  if (rows % (wgmma_rows * shape.consumers_per_tile()) != 0) {
    return "each consumer's rows are a multiple of 64";
  }
  if (shape.accumulator_columns() % wgmma_width_grain != 0 || shape.accumulator_columns() > 256) {
    return "wgmma's width is a multiple of 8, up to 256";
  }
  if (size_of(problem.input()) == 1 && shape.accumulator_columns() % 16 != 0) {
    return "for 8-bit types, wgmma's width is a multiple of 16";
  }
  if (shape.tile.promotes &&
      promoted_columns(shape.accumulator_columns()) % (problem.input() == DataType::i8 ? 16 : 8) !=
          0) {
    return "each turn of promoted sums is a width that wgmma has";
  }
  if (shape.tile.promotes && own.ping_pong) return "promoted sums need both consumers at once";
  if (shape.staging().box_span() * size_of(problem.output) < vector_bytes && !own.swapped) {
    return "a tile's row in D is a multiple of 16 bytes";
  }
  // ptxas wants one wgmma to fit in the registers that a thread starts with, before any trade.
  constexpr int widest_of_three = 200;
  if (shape.accumulator_registers() + working_registers(config, problem) >
          shape.consumer_registers() ||
      (own.consumers == 3 && shape.accumulator_columns() > widest_of_three)) {
    return "the sums do not fit in registers";
  }
  if (config.blocks_per_sm > shape.blocks_per_sm()) return "the registers allow fewer blocks";

  const ClusterShape& cluster = config.cluster;
  if (!is_power_of_two(cluster.sharing_operands(), 1, Limits{}.cluster_size))
    return "1, 2, 4 or 8 blocks share operands";
  if (!slices_evenly(shape.tile.a(), cluster.n) || !slices_evenly(shape.tile.b_part(), cluster.m)) {
    return "each block loads an equal share of a tile, up to 256 rows";
  }
  if (cluster.k > 1) {
    if (own.ping_pong || config.stream > 1) return "a cluster that splits K does only that";
    if (problem.grouping == Grouping::k) return "groups along K are not split further";
    if (detail::ceil_div(depth_of(config, problem), config.tile_k) < cluster.k)
      return "K is too short to split";
    if (shape.shared_partial().floats() * int{sizeof(float)} >
        config.stages * shape.tile.stage_bytes()) {
      return "a split tile's sums do not fit in the ring";
    }
  }
  return nullptr;
}

}  // namespace tegula::plan::hopper
