#include "plan/blackwell/family.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "plan/menu.hpp"

namespace tegula::plan::blackwell {
namespace {

constexpr std::array widths = {32, 64, 128, 192, 256};
constexpr int widest = 256;
constexpr int most_stages = 8;
// The epilogue's wait for a tile is bounded. This many steps take about a second.
constexpr int most_steps = 1 << 20;
constexpr ClusterShape pair = {.m = 2};

int step_depth(const Problem& problem) { return swizzle_bytes / size_of(problem.input()); }

}  // namespace

const Family& Options::family() {
  static const auto& family = *new BlackwellFamily;
  return family;
}

kernels::BlackwellShape shape_of(const Config& config, const Problem& problem) {
  kernels::GemmTile tile = tile_of(config, problem);
  // Unlike Hopper's, these tensor cores keep the sums of FP8 in f32. `tegula verify` checks that.
  tile.promotes = false;
  return {.tile = tile,
          .output = problem.output,
          .blocks = config.cluster.m,
          .tma_store = problem.d.aligned};
}

void BlackwellFamily::propose(Menu& menu) const {
  const Problem& problem = menu.problem;
  for (const ClusterShape& cluster : {ClusterShape{}, pair}) {
    if (problem.m <= tensor_memory_lanes * (cluster.m - 1)) continue;
    for (const int width : widths) {
      Config config = {.options = Options{},
                       .tile_m = tensor_memory_lanes,
                       .tile_n = width,
                       .tile_k = step_depth(problem),
                       .cluster = cluster};
      if (!menu.wants(config)) continue;
      config.repack = needs_repack(config, problem);
      const kernels::BlackwellShape shape = shape_of(config, problem);
      const int room = shared_bytes_available(menu.device, 1) - shape.ring_offset();
      config.stages = std::min(room / shape.staged().stage_bytes(), most_stages);
      menu.add_schedules(config);
    }
  }
}

const char* BlackwellFamily::objection(const Problem& problem,
                                       const DeviceDescription& device) const {
  if (!device.has_tcgen05()) return "the Blackwell kernel needs sm_100a or sm_103a";
  if (size_of(problem.input()) > 2 && problem.a_format.multiplied != kernels::Multiplied::tf32)
    return "the Blackwell kernel takes no f64, and f32 only as tf32";
  if (problem.input() == DataType::i8 && !device.has_tcgen05_for_int8())
    return "only sm_100a has tcgen05.mma for int8";
  if (problem.packing() || problem.mixes_types())
    return "the Blackwell kernel takes operands of one type";
  if (!problem.sides().empty())
    return "the Blackwell kernel has no reductions, and only outputs of D's type";
  if (problem.scales_change_along_k()) return "the Blackwell kernel takes no scales along K";
  if (problem.grouping == kernels::Grouping::k)
    return "the Blackwell kernel takes no groups along K";
  if (problem.fixed_split > 0) return "batch invariance keeps to one kernel family";
  if (problem.k == 0) return "TMA cannot describe an empty operand";
  if (problem.k / step_depth(problem) > most_steps) return "K is too long for its bounded waits";
  if (!problem.limits.has_tensor_maps) return "the driver refuses its tensor maps";
  return nullptr;
}

const char* BlackwellFamily::objection(const Config& config, const Problem& problem,
                                       const DeviceDescription& /*device*/) const {
  if (config.cluster != ClusterShape{} && config.cluster != pair)
    return "its blocks run alone, or in a cluster of 2x1x1";
  if (config.blocks_per_sm > 1) return "a block has its SM's tensor memory to itself";
  if (config.tile_m != tensor_memory_lanes || config.tile_k != step_depth(problem))
    return "a Blackwell tile has 128 rows, and 128 bytes of K";
  const int grain = kernels::BlackwellShape::chunk_columns * (problem.gated ? 2 : 1);
  if (config.tile_n % grain != 0 || config.tile_n > widest)
    return "a Blackwell tile's width is a multiple of 32, or with a gate of 64, up to 256";
  const OperandLayout b = shape_of(config, problem).staged().b_part();
  if (b.major == Major::mn && b.lines % b.panel_columns() != 0)
    return "a block loads a row-major B, and its gate, in multiples of 128 bytes";
  if (!config.repack && needs_repack(config, problem))
    return "TMA needs operands whose address and strides are multiples of 16 bytes";
  return nullptr;
}

// tcgen05.mma would transpose tf32 only from a swizzle of another kind.
Operands BlackwellFamily::operands(const Config& /*config*/, const Problem& problem) const {
  const kernels::Multiplied multiplied = problem.a_format.multiplied;
  if (size_of(problem.input()) <= 2) return {problem.a, problem.b, multiplied};
  return {untransposed(problem.a), untransposed(problem.b), multiplied};
}

// A short ring is padded, so that no second block comes to wait for the SM's tensor memory.
Resources BlackwellFamily::resources(const Config& config, const Problem& problem,
                                     const DeviceDescription& device) const {
  return {.threads = kernels::BlackwellShape::threads,
          .shared_bytes = std::max(shape_of(config, problem).shared_bytes(config.stages),
                                   device.shared_bytes_per_sm / 2),
          .row_grain = config.tile_m * config.cluster.m};
}

std::string BlackwellFamily::pipeline(const Config& config, const Problem& problem,
                                      const DeviceDescription& device) const {
  return fmt::format(
      "TMA loads -> {} -> tcgen05.mma on {} -> 2 accumulators in tensor memory -> {} stores",
      stages_text(config, problem, device), config.cluster == pair ? "a pair" : "one block",
      problem.d.aligned ? "TMA" : "ordinary");
}

}  // namespace tegula::plan::blackwell
