#include "plan/portable/family.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "plan/menu.hpp"

namespace tegula::plan::portable {
namespace {

using kernels::Multiplied;

constexpr auto tiles =
    std::to_array<TileShape>({{16, 64}, {32, 128}, {64, 64}, {64, 128}, {128, 128}, {128, 256}});
// For whole f32 and f64 on NVIDIA GPUs: M, N, and the blocks of each type that an SM has registers
// for, where the tiles above lack that.
constexpr auto crowded_tiles = std::to_array<std::array<int, 4>>({{32, 32, 6, 5},
                                                                  {32, 64, 5, 4},
                                                                  {64, 32, 5, 4},
                                                                  {64, 64, 4, 3},
                                                                  {32, 128, 4, 0},
                                                                  {128, 32, 4, 2},
                                                                  {64, 128, 3, 0},
                                                                  {128, 64, 3, 2},
                                                                  {96, 64, 4, 3},
                                                                  {64, 96, 0, 3},
                                                                  {96, 96, 0, 2},
                                                                  {96, 128, 2, 1},
                                                                  {128, 96, 2, 1}});
// The one side that is no power of two. It wastes less of a product that has few tiles.
constexpr int odd_side = 96;
// Each half then fills a panel of shared memory, and gives every warp 16 columns.
constexpr int least_gated_width = 128;
// On AMD GPUs, loads wait in registers and not in the LDS, so more stages would gain nothing.
constexpr int amd_stages = 2;
// Floats that are copied one by one wait in L1, which more stages would take the room of.
constexpr int f32_stages = 2;
// Of a lane's 256 on AMD GPUs. The rest are for operands, addresses and the epilogue.
constexpr int amd_sum_registers = 64;

// f64, or f32 without tf32.
bool is_slow(const Problem& problem) {
  return size_of(problem.input()) > 2 && problem.a_format.multiplied != Multiplied::tf32;
}

bool is_large(const Config& config, const Problem& problem) {
  return config.tile_m * config.tile_n >= (problem.input() == DataType::f64 ? odd_side : 128) * 128;
}

int warps_down(const Config& config, const Problem& problem, int warps) {
  // FloatAccumulator's addresses cannot start at 48, so its warps do not share such a side.
  if (problem.input() == DataType::f32 && config.tile_m == odd_side) return 1;
  if (problem.input() == DataType::f32 && config.tile_n == odd_side) return warps;
  if (config.tile_n == odd_side) return warps / 2;
  if (config.tile_n < 64) return std::clamp(config.tile_m / 32, 2, 4);
  return config.tile_m >= 64 ? 2 : 1;
}

// Groups along K go through copy_tile, which needs a power of two.
bool has_valid_odd_side(const Config& config, const Problem& problem,
                        const DeviceDescription& device) {
  const int other = config.tile_m == odd_side ? config.tile_n : config.tile_m;
  return (config.tile_m == odd_side || config.tile_n == odd_side) && is_slow(problem) &&
         !device.is_amd() && problem.grouping != kernels::Grouping::k &&
         (other == 64 || other == 128 || (other == odd_side && problem.input() == DataType::f64));
}

// With 128 sums a thread, a large tile suits four warps too. Two such blocks fill each other's
// gaps.
bool large_blocks_pair_up(const Config& config, const Problem& problem) {
  const bool has_one_set = problem.input() != DataType::f64 && !detail::is_fp8(problem.input()) &&
                           !problem.scales_change_along_k() && !problem.packing();
  return has_one_set && config.tile_m * config.tile_n == 128 * 128;
}

// On NVIDIA GPUs, whole f32 and f64 reach the registers by ordinary loads, which take any order.
bool gains_by_either_order(const Problem& problem, const DeviceDescription& device) {
  return !device.is_amd() && is_slow(problem) &&
         (problem.a.order == Order::mn_major || problem.b.order == Order::mn_major);
}

// Batch invariance keeps to one instruction, since the two may round differently.
bool takes_block_scaled(const Problem& problem, const DeviceDescription& device) {
  return device.has_block_scaled_mma_sync() && detail::is_fp8(problem.input()) &&
         problem.fixed_split == 0;
}

bool sums_fit(const Config& config, const Problem& problem, const DeviceDescription& device) {
  const int sums = config.tile_m * config.tile_n;
  const int words = size_of(detail::sum_type(problem.input())) / int{sizeof(uint32_t)};
  // A step's sums wait for their scales beside the totals.
  const int sets = problem.scales_change_along_k() ? 2 : 1;
  // FP8 is widened or promoted in registers, and packed weights are decoded there.
  if (sums > 128 * 128 &&
      (words * sets > 1 || detail::is_fp8(problem.input()) || problem.packing()))
    return false;
  const int threads = shape_of(config, problem).warps() * device.warp_size;
  return !device.is_amd() || sums * words * sets / threads <= amd_sum_registers;
}

}  // namespace

const Family& Options::family() {
  static const auto& family = *new PortableFamily;
  return family;
}

kernels::PortableShape shape_of(const Config& config, const Problem& problem) {
  const int warps = is_large(config, problem) && config.blocks_per_sm == 1 ? 8 : 4;
  const int warps_m = warps_down(config, problem, warps);
  const Operands operands = operands_of(config, problem);
  kernels::GemmTile tile = tile_of(config, problem);
  // That instruction keeps the sums of FP8 in f32. `tegula verify` checks that it does.
  if (std::get<Options>(config.options).block_scaled)
    tile.promotes = problem.scales_change_along_k();
  return {.tile = tile,
          .warps_m = warps_m,
          .warps_n = warps / warps_m,
          .stages = config.stages,
          .a_aligned = operands.a.aligned || config.repack,
          .b_aligned = operands.b.aligned || config.repack,
          .blocks_per_sm = config.blocks_per_sm > 2 ? config.blocks_per_sm : 1};
}

std::vector<Config> kernels_for(const Problem& problem, const DeviceDescription& device) {
  const int half = shared_bytes_available(device, 2);
  // The stages of packed weights are small, so it takes more to keep memory busy.
  const int most_stages = problem.packing() ? 8 : 4;
  std::vector<Config> kernels;
  for (const TileShape& tile : tiles) {
    Config config = {.options = Options{gains_by_either_order(problem, device)},
                     .tile_m = tile.m,
                     .tile_n = problem.gated && tile.m == 16 ? least_gated_width : tile.n,
                     .tile_k = swizzle_bytes / size_of(problem.input())};
    const int stage_bytes = shape_of(config, problem).staged(device.is_amd()).stage_bytes();
    config.stages = device.is_amd() ? amd_stages : std::clamp(half / stage_bytes, 3, most_stages);
    const bool two_fit = config.stages * stage_bytes <= half;
    config.blocks_per_sm = two_fit && !is_large(config, problem) ? 2 : 1;
    if (!device.is_amd() && tile_of(config, problem).is_whole_f32()) config.stages = f32_stages;
    kernels.push_back(config);
    config.blocks_per_sm = 2;
    if (two_fit && !device.is_amd() && large_blocks_pair_up(config, problem))
      kernels.push_back(config);
  }
  if (problem.packing() && !device.is_amd()) {
    // More warps hide the decoding.
    Config crowded = kernels.front();
    crowded.blocks_per_sm = 4;
    crowded.stages =
        std::min(shared_bytes_available(device, 4) / shape_of(crowded, problem).tile.stage_bytes(),
                 most_stages);
    kernels.push_back(crowded);
  }
  if (device.is_amd() || !is_slow(problem)) return kernels;
  // Their steps are long, and their operands wait in registers, so more warps keep the units
  // busier.
  const bool is_f32 = problem.input() == DataType::f32;
  const auto add = [&](int m, int n, int stages, int blocks) {
    if (blocks == 0) return;
    Config config = kernels.front();
    config.tile_m = m;
    config.tile_n = n;
    config.blocks_per_sm = blocks;
    const int fitting =
        shared_bytes_available(device, blocks) / shape_of(config, problem).tile.stage_bytes();
    config.stages = std::min(stages, std::max(fitting, 3));
    kernels.push_back(config);
  };
  for (const auto& [m, n, of_f32, of_f64] : crowded_tiles)
    add(m, n, is_f32 ? f32_stages : 4, is_f32 ? of_f32 : of_f64);
  // The steps of a small f64 tile are so short that it takes more stages to hide a load.
  for (const auto& [m, n, stages] : {std::array{32, 32, 8}, {32, 64, 6}, {64, 32, 6}}) {
    if (!is_f32) add(m, n, stages, 3);
  }
  return kernels;
}

void PortableFamily::propose(Menu& menu) const {
  // No timings tell the two instructions apart, so the one that comes first wins.
  for (const bool block_scaled : {true, false}) {
    if (block_scaled && !takes_block_scaled(menu.problem, menu.device)) continue;
    for (Config config : kernels_for(menu.problem, menu.device)) {
      if (!menu.wants(config)) continue;
      std::get<Options>(config.options).block_scaled = block_scaled;
      // Copying tf32 element by element would make the largest tile spill.
      const bool spills = tile_of(config, menu.problem).is_tf32() && config.tile_n > 128 &&
                          needs_repack(config, menu.problem);
      if (!spills) menu.add_schedules(config);
      config.repack = true;
      if (needs_repack(config, menu.problem)) menu.add_schedules(config);
    }
  }
}

const char* PortableFamily::objection(const Config& config, const Problem& problem,
                                      const DeviceDescription& device) const {
  if (config.cluster.size() > 1) return "the portable kernel has no clusters";
  if (std::get<Options>(config.options).either_order && !gains_by_either_order(problem, device))
    return "either_order is for a transposed operand of whole f32 or f64, on an NVIDIA GPU";
  if (std::get<Options>(config.options).block_scaled && !takes_block_scaled(problem, device))
    return "block_scaled is for FP8 on sm_120a or sm_121a, without batch invariance";
  const bool has_usual_sides =
      is_power_of_two(config.tile_m, 16, 128) &&
      is_power_of_two(config.tile_n, is_slow(problem) && !device.is_amd() ? 32 : 64, 256);
  if (!(has_usual_sides || has_valid_odd_side(config, problem, device)) ||
      config.tile_k * size_of(problem.input()) != swizzle_bytes) {
    return "a portable tile is 16 to 128 by 64 to 256 by 128 bytes, in powers of two; for whole "
           "f32 and f64 on NVIDIA GPUs, it may be 32 wide, or without groups along K have one "
           "side of 96 and one of 64 or 128";
  }
  if (config.tile_m * config.tile_n < 32 * 32) return "a portable tile has at least 1024 sums";
  if (problem.gated && config.tile_n < least_gated_width) {
    return "a portable tile with a gate is at least 128 wide";
  }
  if (!sums_fit(config, problem, device)) return "the sums do not fit in registers";
  if (is_large(config, problem) && config.blocks_per_sm > 1 &&
      !large_blocks_pair_up(config, problem)) {
    return "the registers allow fewer blocks";
  }
  return nullptr;
}

// ldmatrix transposes only 16-bit types.
Operands PortableFamily::operands(const Config& config, const Problem& problem) const {
  const Operands own = Family::operands(config, problem);
  if (size_of(problem.input()) == 2 || std::get<Options>(config.options).either_order) return own;
  return {untransposed(own.a), untransposed(own.b), own.multiplied};
}

std::vector<Word> PortableFamily::words(Config& config) const {
  Options& own = std::get<Options>(config.options);
  return words_of(config,
                  {{"either_order", &own.either_order}, {"block_scaled", &own.block_scaled}});
}

Resources PortableFamily::resources(const Config& config, const Problem& problem,
                                    const DeviceDescription& device) const {
  const kernels::PortableShape shape = shape_of(config, problem);
  return {.threads = shape.warps() * device.warp_size,
          .shared_bytes = config.stages * shape.staged(device.is_amd()).stage_bytes(),
          .row_grain = config.tile_m,
          .prefers_cache = is_slow(problem) && !device.is_amd(),
          .is_persistent = config.blocks_per_sm == 1};
}

std::string PortableFamily::pipeline(const Config& config, const Problem& problem,
                                     const DeviceDescription& device) const {
  const kernels::PortableShape shape = shape_of(config, problem);
  const bool is_amd = device.is_amd();
  const auto load = [&](bool aligned) {
    return !aligned ? "element loads" : is_amd ? "16-byte loads" : "cp.async";
  };
  // RDNA has no matrix instructions for wide types.
  const bool is_plain =
      is_amd ? device.warp_size == 32 && size_of(problem.input()) > 2 : shape.tile.is_whole_f32();
  return fmt::format("{} of A and {} of {}B -> {} -> {} on {} warps -> ordinary stores",
                     load(shape.a_aligned), load(shape.b_aligned),
                     problem.packing() ? "packed " : "", stages_text(config, problem, device),
                     is_plain ? "multiply-adds"
                     : is_amd ? "matrix instructions"
                              : "mma.sync",
                     shape.warps());
}

}  // namespace tegula::plan::portable
