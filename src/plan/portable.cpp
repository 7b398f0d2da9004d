#include "plan/portable.hpp"

#include <algorithm>
#include <array>

#include "plan/amd.hpp"

namespace tegula::plan {
namespace {

// Each half then fills a panel of shared memory, and gives every warp 16 columns.
constexpr int least_gated_width = 128;

bool is_large(const Config& config) { return config.tile_m * config.tile_n >= 128 * 128; }

// Plain multiply-adds run fastest with 128 sums a thread, so a large tile suits four warps too.
bool large_blocks_pair_up(const Config& config, const Problem& problem) {
  return problem.input == DataType::f32 && problem.precision != Precision::tf32 &&
         config.tile_m * config.tile_n == 128 * 128;
}

}  // namespace

kernels::PortableShape portable_shape(const Config& config, const Problem& problem) {
  const int warps = is_large(config) && config.blocks_per_sm == 1 ? 8 : 4;
  const int warps_m = config.tile_m >= 64 ? 2 : 1;
  const auto [a, b] = operands_of(config, problem);
  return {.tile = tile_of(config, problem),
          .warps_m = warps_m,
          .warps_n = warps / warps_m,
          .stages = config.stages,
          .a_aligned = a.aligned || config.repack,
          .b_aligned = b.aligned || config.repack};
}

std::vector<Config> portable_kernels(const Problem& problem, const DeviceDescription& device) {
  if (device.is_amd()) return amd_kernels(problem, device);
  constexpr auto tiles =
      std::to_array<TileShape>({{16, 64}, {32, 128}, {64, 64}, {64, 128}, {128, 128}, {128, 256}});
  std::vector<Config> kernels;
  for (const TileShape& tile : tiles) {
    Config config = {.family = Family::portable,
                     .tile_m = tile.m,
                     .tile_n = problem.gated && tile.m == 16 ? least_gated_width : tile.n,
                     .tile_k = swizzle_bytes / size_of(problem.input)};
    const int stage_bytes = portable_shape(config, problem).staged().stage_bytes();
    config.stages = std::clamp(shared_bytes_available(device, 2) / stage_bytes, 3, 4);
    const bool two_fit = config.stages * stage_bytes <= shared_bytes_available(device, 2);
    config.blocks_per_sm = two_fit && !is_large(config) ? 2 : 1;
    kernels.push_back(config);
    config.blocks_per_sm = 2;
    if (two_fit && large_blocks_pair_up(config, problem)) kernels.push_back(config);
  }
  return kernels;
}

const char* broken_portable_rule(const Config& config, const Problem& problem,
                                 const DeviceDescription& device) {
  if (config.cluster.size() > 1 || config.swapped || config.flexible || config.ping_pong ||
      config.consumers != 1) {
    return "the portable kernel has no clusters, swap or consumers";
  }
  if (!is_power_of_two(config.tile_m, 16, 128) || !is_power_of_two(config.tile_n, 64, 256) ||
      config.tile_k * size_of(problem.input) != swizzle_bytes) {
    return "a portable tile is 16 to 128 by 64 to 256 by 128 bytes, in powers of two";
  }
  if (problem.gated && config.tile_n < least_gated_width) {
    return "a portable tile with a gate is at least 128 wide";
  }
  // FP8 is widened or promoted in registers, and scaled sums are promoted.
  const bool is_f64 = problem.input == DataType::f64;
  const bool has_large_sums =
      is_f64 || detail::is_fp8(problem.input) || problem.scales_change_along_k;
  if (has_large_sums && config.tile_m * config.tile_n > 128 * 128) {
    return "the sums do not fit in registers";
  }
  if (is_large(config) && config.blocks_per_sm > 1 && !large_blocks_pair_up(config, problem)) {
    return "the registers allow fewer blocks";
  }
  if (is_f64 && config.stream > 1) return "f64 sums are not split";
  return device.is_amd() ? broken_amd_rule(config, problem, device) : nullptr;
}

}  // namespace tegula::plan
