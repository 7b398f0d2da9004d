#include "plan/thin/family.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "plan/menu.hpp"

namespace tegula::plan::thin {
namespace {

using detail::ceil_div;
using kernels::ThinShape;

constexpr int largest_side = 1024;
constexpr int deepest_step = 4096;
// The kernel that adds up streamed tiles takes four columns at a time.
constexpr int column_grain = 4;

int threads_for(const Config& config, const Problem& problem) {
  const kernels::GemmTile own = shape_of(problem).tile;
  return ceil_div(std::min(config.tile_m, problem.m), own.m) *
         ceil_div(std::min(config.tile_n, problem.n), own.n);
}

// Of one matrix's A and B, for each element of K.
int bytes_across(const Config& config, const Problem& problem) {
  return (std::min(config.tile_m, problem.m) + std::min(config.tile_n, problem.n)) *
         size_of(problem.input());
}

// Tensor cores win by far where they have enough of both sides, and K to work on.
bool may_win(const Problem& problem) {
  const auto [narrow, wide] = std::minmax(problem.m, problem.n);
  const bool is_wide_type = size_of(problem.input()) > 2;
  return narrow <= 64 && (is_wide_type || narrow <= 8 || wide <= 64 || problem.k <= 128);
}

void offer(Menu& menu, Config config) {
  if (!menu.wants(config)) return;
  config.blocks_per_sm = menu.blocks_with(Block(config, menu.problem).shared_bytes,
                                          shape_of(menu.problem).blocks_per_sm());
  menu.add_schedules(config);
}

// With steps of a few sizes, and with bundles if the tile is a whole product.
void offer_depths(Menu& menu, Config config) {
  const Problem& problem = menu.problem;
  const int across = bytes_across(config, problem);
  const int line = swizzle_bytes / size_of(problem.input());
  constexpr int largest_stage = 48 * 1024;
  if (problem.k <= std::min(deepest_step, largest_stage / across)) {
    config.tile_k = problem.k;
    const bool is_whole = config.tile_m >= problem.m && config.tile_n >= problem.n;
    int bundle = std::min({ThinShape::threads / threads_for(config, problem),
                           largest_stage / (across * problem.k), is_whole ? problem.batch : 1});
    for (int tries = 0; bundle > 0 && tries < 6; ++tries, bundle = bundle * 2 / 3) {
      config.options = Options{bundle};
      offer(menu, config);
    }
    config.options = Options{};
  }
  const bool has_long_rows = major_of(problem.m >= problem.n ? problem.a : problem.b) == Major::k;
  int last = 0;
  for (const int stage : {6 * 1024, 12 * 1024, 24 * 1024}) {
    const int grain = has_long_rows ? line : 8;
    config.tile_k = std::min(stage / across / grain * grain, deepest_step);
    if (config.tile_k > last && config.tile_k < problem.k) offer(menu, config);
    last = config.tile_k;
  }
}

}  // namespace

const Family& Options::family() {
  static const auto& family = *new ThinFamily;
  return family;
}

ThinShape shape_of(const Problem& problem) {
  const auto own = [](int extent) { return extent > 2 ? 4 : extent; };
  kernels::OperandFormat format = {problem.input()};
  if (problem.a_format.multiplied == kernels::Multiplied::tf32)
    format.multiplied = kernels::Multiplied::tf32;
  return {{format, format, Major::k, Major::k, own(problem.m), own(problem.n), 1}};
}

std::vector<Word> ThinFamily::words(Config& config) const {
  return words_of(config, {{"bundle", &std::get<Options>(config.options).bundle}});
}

// The narrow side of D is whole, and the other is cut into powers of two.
void ThinFamily::propose(Menu& menu) const {
  const Problem& problem = menu.problem;
  if (!may_win(problem)) return;
  const bool is_tall = problem.m >= problem.n;
  const int wide = std::max(problem.m, problem.n);
  const bool is_along_k = major_of(is_tall ? problem.a : problem.b) == Major::k;
  // Shorter runs would waste most of what they read.
  const int least = wide <= 64 ? 32 : is_along_k ? 4 : swizzle_bytes / size_of(problem.input());
  for (int side = least; side <= largest_side && (side == least || side / 2 < wide); side *= 2) {
    const Config config = {
        .options = Options{},
        .tile_m = std::min(is_tall ? side : problem.m, problem.m),
        .tile_n = detail::round_up(std::min(is_tall ? problem.n : side, problem.n), column_grain),
        .stages = 2};
    if (threads_for(config, problem) <= ThinShape::threads) offer_depths(menu, config);
  }
}

const char* ThinFamily::objection(const Problem& problem,
                                  const DeviceDescription& /*device*/) const {
  if (problem.k == 0) return "the thin kernel needs something to multiply";
  if (problem.gated || problem.grouping != kernels::Grouping::none ||
      problem.scales_change_along_k())
    return "the thin kernel has no gate, groups or scales along K";
  if (problem.packing() || problem.mixes_types())
    return "the thin kernel takes operands of one type";
  return problem.fixed_split > 0 ? "the thin kernel's order of sums depends on M" : nullptr;
}

const char* ThinFamily::objection(const Config& config, const Problem& problem,
                                  const DeviceDescription& device) const {
  if (config.cluster.size() > 1 || config.repack || config.stages != 2)
    return "the thin kernel has 2 stages, and no clusters or repack";
  const int matrices = bundle(config);
  if (matrices < 1 || config.tile_k < 1) return "sizes and counts are at least 1";
  if (config.tile_n % column_grain != 0) return "a thin tile's width is a multiple of 4";
  if (matrices > 1 && config.stream > 1) return "a bundle is not streamed";
  if (int64_t{matrices} * threads_for(config, problem) > ThinShape::threads)
    return "a thin tile has up to 4 x 4 sums for each of 256 threads";
  if (int64_t{matrices} * bytes_across(config, problem) * std::min(config.tile_k, problem.k) >
      device.shared_bytes_per_block) {
    return "the stages do not fit in shared memory";
  }
  if (config.blocks_per_sm > shape_of(problem).blocks_per_sm())
    return "the registers allow fewer blocks";
  return nullptr;
}

Resources ThinFamily::resources(const Config& config, const Problem& problem,
                                const DeviceDescription& /*device*/) const {
  return {ThinShape::threads, Block(config, problem).shared_bytes, config.tile_m};
}

std::string ThinFamily::pipeline(const Config& config, const Problem& problem,
                                 const DeviceDescription& /*device*/) const {
  const Block block(config, problem);
  const auto copy = [](const Staged& operand) {
    return operand.layout.run == RunKind::element ? "element loads" : "16-byte loads";
  };
  const int slices = block.threads.slices.count;
  return fmt::format(
      "{} of A and {} of B{} -> {:.0f} KiB -> multiply-adds on {} threads{} -> ordinary stores",
      copy(block.a), copy(block.b),
      block.tile.matrices > 1 ? fmt::format(", {} matrices at a time", block.tile.matrices) : "",
      block.shared_bytes / 1024.0, block.threads.active,
      slices > 1 ? fmt::format(", in {} slices of K", slices) : "");
}

}  // namespace tegula::plan::thin
