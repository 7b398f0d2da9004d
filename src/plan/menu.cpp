#include "plan/menu.hpp"

#include <algorithm>
#include <cmath>

#include "plan/pieces.hpp"

namespace tegula::plan {
namespace {

using detail::ceil_div;
using kernels::Grouping;

constexpr int max_cluster_size = Limits{}.cluster_size;
constexpr int max_stages = 16;

// Kernels count tiles and streamed steps in 32 bits.
constexpr int64_t max_count = int64_t{1} << 30;

// Terabytes of repacking, which only strides that repeat elements can ask for.
constexpr int64_t max_pieces = 1 << 16;

const Family& first_family(const Problem& problem, const DeviceDescription& device) {
  return std::ranges::find(
             blank_configs(), nullptr,
             [&](const Config& blank) { return blank.family().objection(problem, device); })
      ->family();
}

const char* broken_schedule_rule(const Config& config, const Problem& whole,
                                 const DeviceDescription& device) {
  const Problem problem = piece_of(config, whole);
  if (piece_count(problem, whole) > max_pieces) return "an operand is too large to repack";
  const int limit = worker_limit(config, problem, device);
  const int64_t tiles = tile_count(config, problem);
  if (tiles > max_count / config.cluster.size()) return "there are too many tiles";
  if (limit < (is_limited(problem, device) && config.cluster.k > 1 ? tiles : 1))
    return "it needs more SMs than it may use";

  const Schedule schedule = schedule_of(config, problem, limit);
  if (config.stream > 1) {
    if (problem.grouping != Grouping::none)
      return "only the device knows how many tiles groups have";
    if (schedule.streamed_steps == 0 && problem == whole)
      return "there is no partial wave to stream";
    if (int64_t{limit} * schedule.steps > max_count) return "K is too long to stream";
  }
  const Workspace workspace = workspace_of(config, whole, limit);
  if (workspace.partial_bytes + workspace.total_bytes > max_partial_bytes)
    return "stream-K or the totals need too much workspace";
  // Batch invariance cannot turn to another kernel, so there the smallest piece has to do.
  if (workspace.scratch_offset() >
      (problem.fixed_split > 0 ? max_count * vector_bytes : repack_limit(config, problem))) {
    return "an operand is too large to repack";
  }
  return nullptr;
}

// A wave reads the fewest bytes when its tiles form a square. The bands cut the smaller operand, so
// that the larger one, which passes once for each band, passes seldom.
void choose_order(Config& config, const Problem& problem, int workers) {
  const int height = config.tile_m * config.cluster.m;
  const int width = config.tile_n * config.cluster.n;
  if (problem.grouping == Grouping::m) {
    // Only the tiles of one group share B, and bands of half a group seldom straddle two.
    const double square = std::sqrt(static_cast<double>(workers) * width / height);
    config.band =
        std::clamp(problem.m / problem.batch / height / 2, 2, 2 + static_cast<int>(square));
    return;
  }
  config.column_bands = problem.n < problem.m;
  const int line = config.column_bands ? width : height;
  const int lines = ceil_div(config.column_bands ? problem.n : problem.m, line);
  const double square = std::sqrt(static_cast<double>(workers) * height * width) / line;
  const int bands = std::max(1, static_cast<int>(std::lround(lines / square)));
  config.band = ceil_div(lines, bands);
}

}  // namespace

const char* broken_rule(const Config& config, const Problem& problem,
                        const DeviceDescription& device) {
  const ClusterShape& cluster = config.cluster;
  if (std::min({config.tile_m, config.tile_n, config.blocks_per_sm, config.stream, config.band,
                cluster.m, cluster.n, cluster.k}) < 1) {
    return "sizes and counts are at least 1";
  }
  if (std::max({config.tile_m, config.tile_n, config.tile_k}) > largest_number)
    return "a tile is at most 4096 long";
  if (int64_t{cluster.m} * cluster.n * cluster.k > max_cluster_size) {
    return "a cluster has at most 8 blocks";
  }
  if (cluster.size() > problem.limits.cluster_size) return "the device has no such clusters";
  if (!problem.limits.has_workspace && (config.repack || config.stream > 1))
    return "there is no memory for a workspace";
  if (config.stages < 2 || config.stages > max_stages) {
    return "there are 2 to 16 stages";
  }
  if (problem.gathers_a && !config.repack) return "a repack gathers A's rows";
  if (config.repack && !needs_repack(config, problem)) return "there is nothing to repack";
  if (config.repack && repack_mode(config, problem) != kernels::RepackMode::copy &&
      problem.k > max_count / 2) {
    return "K is too long to repack";
  }
  const Family& family = config.family();
  if (const char* rule = family.objection(problem, device)) return rule;
  if (problem.fixed_split > 0) {
    if (&family != &first_family(problem, device))
      return "batch invariance keeps to one kernel family";
    if (config.stream > 1) return "batch invariance fixes how K is split";
  }
  if (const char* rule = family.objection(config, problem, device)) return rule;
  if (resources_of(config, problem, device).shared_bytes >
      shared_bytes_available(device, config.blocks_per_sm)) {
    return "the stages do not fit in shared memory";
  }
  return broken_schedule_rule(config, problem, device);
}

int Menu::blocks_with(int shared_bytes, int most) const {
  int blocks = most;
  while (blocks > 1 && shared_bytes > shared_bytes_available(device, blocks)) --blocks;
  return blocks;
}

void Menu::add(Config config) {
  if (config.family().is_untried(config) && !device.allows_untried_code) return;
  if (broken_rule(config, problem, device) != nullptr) return;
  choose_order(config, problem, worker_limit(config, problem, device));
  config.family().add_hints(config, problem, device);
  configs.push_back(config);
}

void Menu::add_schedules(Config config) {
  const int workers = worker_limit(config, problem, device);
  if (workers == 0) return;
  // Large clusters leave SMs idle. That pays only where few tiles stream a long K, whose cache
  // lines would otherwise be read from both halves of L2, or where rows straddle cache lines, which
  // doubles the requests.
  const bool splits_lines = !config.repack && std::min(problem.a.pitch_alignment,
                                                       problem.b.pitch_alignment) < swizzle_bytes;
  if (config.cluster.sharing_operands() <= 2 || splits_lines) add(config);

  // After whole waves, the power that the idle SMs save makes up for much of the last one.
  // Whole f32 and f64 are far from the power limit, and their steps are long.
  const bool is_slow = size_of(problem.input()) > 2 && !tile_of(config, problem).is_tf32();
  const int most_waves = is_slow ? 10 : 5;
  const int least_k = is_slow ? 256 : 4096;
  const int64_t tiles = tile_count(config, problem);
  const int64_t left_over = tiles % workers;
  if (left_over == 0 || config.cluster.k > 1) return;
  if (tiles > workers && (tiles / workers > most_waves || problem.k < least_k)) return;
  // Equal parts keep the workers in step along K, so they share operands in L2.
  const int even = static_cast<int>(workers / left_over);
  for (const int stream : {even / 2, even, even + 1}) {
    config.stream = stream;
    if (stream > 1) add(config);
  }
}

std::vector<Config> candidates(const Problem& problem, const DeviceDescription& device) {
  Menu menu = {problem, device};
  for (const Config& blank : blank_configs()) {
    if (blank.family().objection(problem, device) == nullptr) blank.family().propose(menu);
  }
  return std::move(menu.configs);
}

}  // namespace tegula::plan
