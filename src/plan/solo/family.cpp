#include "plan/solo/family.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "plan/menu.hpp"

namespace tegula::plan::solo {
namespace {

using detail::ceil_div;
using detail::round_up;
using kernels::SoloShape;

constexpr int atom_rows = 16;
constexpr int atom_columns = 8;
constexpr int longest_side = 64;
constexpr int most_atoms_deep = 8;
constexpr int most_registers = 128;
constexpr int least_warps = 4;  // of a block, since many small ones take long to start

int depth_grain(const Problem& problem) {
  const bool is_whole = tile_of({.options = Options{}}, problem).is_whole_f32();
  // An instruction takes two registers of each line from each lane.
  const int per_register = std::max(4 / size_of(problem.input()), 1);
  return SoloShape::lanes_along * (is_whole ? 1 : 2 * per_register);
}

// Each warp reads all of its lines, so a large product would read its operands too often.
bool may_win(const Problem& problem) {
  constexpr int narrow = 128;
  constexpr double small = 1 << 28;  // multiply-adds
  return std::min({problem.m, problem.n, problem.k}) <= narrow ||
         1.0 * problem.batch * problem.m * problem.n * problem.k <= small;
}

// The size of the fewest equal parts that are at most `most` long.
int even_part(int64_t extent, int most) {
  return static_cast<int>(ceil_div(extent, ceil_div(extent, most)));
}

std::vector<int> sides_for(int extent, int grain) {
  std::vector<int> sides;
  for (int most = grain; most <= longest_side; most *= 2) {
    const int side = round_up(even_part(extent, most), grain);
    if (sides.empty() || side != sides.back()) sides.push_back(side);
  }
  return sides;
}

// The warps of a block first cover the narrow side of D, so that they find the other's lines in L1.
Options grid_of(Coordinate part, int slices, int teams, const Problem& problem) {
  const Coordinate parts = {ceil_div(problem.m, part.row), ceil_div(problem.n, part.column)};
  const bool is_tall = problem.m >= problem.n;
  const int across = even_part(is_tall ? parts.column : parts.row, teams);
  const int along = even_part(is_tall ? parts.row : parts.column, teams / across);
  Options grid = {is_tall ? along : across, is_tall ? across : along, slices};
  if (grid.warps_m == parts.row && grid.warps_n == parts.column)
    grid.bundle = even_part(problem.batch, teams / (across * along));
  return grid;
}

int blocks_by_registers(const SoloShape& shape, const Options& grid) {
  return shape.blocks_per_sm() * SoloShape::most_warps / grid.warps();
}

// With the deepest step that leaves room for each number of warps.
void offer_depths(Menu& menu, Coordinate part, const Options& grid) {
  const Problem& problem = menu.problem;
  Config config = {.options = grid,
                   .tile_m = part.row * grid.warps_m,
                   .tile_n = part.column * grid.warps_n,
                   .stages = 2};
  if (!menu.wants(config)) return;
  const int grain = depth_grain(problem);
  const int atoms = ceil_div(ceil_div(problem.k, grid.slices), grain);
  int last_blocks = 1;
  for (const int most : {8, 4, 2, 1}) {
    const int deep = even_part(atoms, most);
    config.tile_k = (deep > 4 ? round_up(deep, 2) : deep) * grain * grid.slices;
    const SoloShape shape = shape_of(config, problem);
    if (shape.blocks_per_sm() <= last_blocks) continue;
    last_blocks = shape.blocks_per_sm();
    config.blocks_per_sm =
        menu.blocks_with(grid.warps() * shape.staged_bytes(), blocks_by_registers(shape, grid));
    constexpr int least_streamed_steps = 8;
    if (grid.warps() <= least_warps / 2 ||
        ceil_div(problem.k, config.tile_k) < least_streamed_steps) {
      menu.add(config);
    } else {
      menu.add_schedules(config);
    }
  }
}

}  // namespace

const Family& Options::family() {
  static const auto& family = *new SoloFamily;
  return family;
}

SoloShape shape_of(const Config& config, const Problem& problem) {
  const auto& own = std::get<Options>(config.options);
  SoloShape shape = {.tile = tile_of(config, problem),
                     .slices = own.slices,
                     .a_is_wide = false,
                     .b_is_wide = false,
                     .d_is_aligned = problem.d.aligned};
  shape.tile.m /= own.warps_m;
  shape.tile.n /= own.warps_n;
  shape.tile.k /= own.slices;
  // A wide load must lie wholly inside or outside the matrix.
  const auto is_wide = [&](const Operand& operand) {
    return operand.order == Order::k_major && operand.aligned && shape.widest_run() > 1 &&
           problem.k % shape.widest_run() == 0;
  };
  shape.a_is_wide = is_wide(problem.a);
  shape.b_is_wide = is_wide(problem.b);
  return shape;
}

std::vector<Word> SoloFamily::words(Config& config) const {
  Options& own = std::get<Options>(config.options);
  return words_of(config, {{"warps", Word::Triple{&own.warps_m, &own.warps_n, &own.slices}},
                           {"bundle", &own.bundle}});
}

void SoloFamily::propose(Menu& menu) const {
  const Problem& problem = menu.problem;
  if (!may_win(problem)) return;
  const double sms = menu.device.sm_count;
  for (const int rows : sides_for(problem.m, atom_rows)) {
    for (const int columns : sides_for(problem.n, atom_columns)) {
      const double parts_per_sm =
          1.0 * problem.batch * ceil_div(problem.m, rows) * ceil_div(problem.n, columns) / sms;
      for (int slices = 1; slices <= SoloShape::most_warps; slices *= 2) {
        // Slices are for SMs that would lack warps.
        constexpr int enough_warps = 32;
        if (slices > 1 && (parts_per_sm * slices > enough_warps ||
                           slices / 2 * depth_grain(problem) >= problem.k))
          break;
        const int most = SoloShape::most_warps / slices;
        const int spread = static_cast<int>(
            std::clamp<double>(std::ceil(parts_per_sm), 1, ceil_div(least_warps, slices)));
        const Options few = grid_of({rows, columns}, slices, spread, problem);
        const Options many = grid_of({rows, columns}, slices, most, problem);
        offer_depths(menu, {rows, columns}, few);
        constexpr int long_k = 512;
        if (problem.k >= long_k && many != few) offer_depths(menu, {rows, columns}, many);
      }
    }
  }
}

const char* SoloFamily::objection(const Problem& problem, const DeviceDescription& device) const {
  if (device.is_amd()) return "the solo kernel needs mma.sync";
  const bool is_plain = !problem.gated && problem.grouping == kernels::Grouping::none &&
                        !problem.scales_change_along_k() && !problem.gathers_a;
  if (!is_plain) return "the solo kernel has no gate, groups, gathered rows or scales along K";
  if (problem.k == 0 || problem.packing() || problem.mixes_types())
    return "the solo kernel multiplies operands of one type, which are not empty";
  if (problem.a.order == Order::strided || problem.b.order == Order::strided)
    return "the solo kernel needs operands with contiguous rows or columns";
  return problem.fixed_split > 0 ? "the solo kernel's order of sums depends on M" : nullptr;
}

const char* SoloFamily::objection(const Config& config, const Problem& problem,
                                  const DeviceDescription& /*device*/) const {
  if (config.cluster.size() > 1 || config.repack || config.stages != 2)
    return "the solo kernel has 2 stages, and no clusters or repack";
  const auto& own = std::get<Options>(config.options);
  const auto [fewest, most] = std::minmax({own.warps_m, own.warps_n, own.slices, own.bundle});
  if (fewest < 1 || most > SoloShape::most_warps || own.warps() > SoloShape::most_warps)
    return "a solo block has 1 to 8 warps";
  const auto is_cut = [](int extent, int warps, int grain, int longest) {
    return extent > 0 && extent % (warps * grain) == 0 && extent <= warps * longest;
  };
  const int grain = depth_grain(problem);
  if (!is_cut(config.tile_m, own.warps_m, atom_rows, longest_side) ||
      !is_cut(config.tile_n, own.warps_n, atom_columns, longest_side) ||
      !is_cut(config.tile_k, own.slices, grain, most_atoms_deep * grain))
    return "a solo tile gives each warp whole instructions: up to 64 x 64 sums, and 8 along K";
  if (own.bundle > 1 && config.stream > 1) return "a bundle is not streamed";
  const SoloShape shape = shape_of(config, problem);
  if (shape.registers() > most_registers || config.blocks_per_sm > blocks_by_registers(shape, own))
    return "the registers allow fewer loads or blocks";
  return nullptr;
}

Resources SoloFamily::resources(const Config& config, const Problem& problem,
                                const DeviceDescription& /*device*/) const {
  const int warps = std::get<Options>(config.options).warps();
  // A block that moves less takes about as long to start as to run.
  constexpr int64_t least_bytes = 16 << 10;
  const int64_t bytes =
      bundle(config) *
      (int64_t{config.tile_m + config.tile_n} * problem.k * size_of(problem.input()) +
       int64_t{config.tile_m} * config.tile_n * size_of(problem.output));
  return {.threads = warps * SoloShape::lanes,
          .shared_bytes = warps * shape_of(config, problem).staged_bytes(),
          .row_grain = config.tile_m,
          .prefers_cache = true,
          .is_persistent = bytes < least_bytes};
}

std::string SoloFamily::pipeline(const Config& config, const Problem& problem,
                                 const DeviceDescription& /*device*/) const {
  const SoloShape shape = shape_of(config, problem);
  const auto load = [&](bool is_wide) {
    return is_wide ? fmt::format("{}-byte loads", shape.run() * shape.element_bytes())
                   : "element loads";
  };
  return fmt::format(
      "{} of A and {} of B -> registers -> {} on warps of {}x{}{} -> ordinary stores",
      load(shape.a_is_wide), load(shape.b_is_wide),
      shape.tile.is_whole_f32() ? "multiply-adds" : "mma.sync", shape.tile.m, shape.tile.n,
      shape.slices > 1 ? fmt::format(", in {} slices of K", shape.slices) : "");
}

}  // namespace tegula::plan::solo
