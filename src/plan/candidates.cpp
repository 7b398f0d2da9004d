#include "plan/candidates.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "plan/rules.hpp"

namespace tegula::plan {
namespace {

using detail::ceil_div;

// A Hopper kernel, in wgmma's own orientation. Each is tried with the operands swapped, too.
struct HopperTile {
  int rows;
  int columns;
  int k;
  int consumers;
  bool ping_pong = false;
};

constexpr auto hopper_tiles = std::to_array<HopperTile>({
    {64, 16, 128, 1},       {64, 32, 128, 1},        {64, 64, 64, 1},
    {64, 64, 128, 1},       {64, 96, 64, 1},         {64, 128, 64, 1},
    {64, 192, 64, 1},       {128, 16, 64, 2},        {128, 32, 64, 2},
    {128, 64, 64, 2},       {128, 96, 64, 2},        {128, 128, 64, 2},
    {128, 160, 64, 2},      {128, 192, 64, 2},       {128, 208, 64, 2},
    {128, 224, 64, 2},      {128, 256, 64, 2},       {256, 96, 64, 2},
    {256, 112, 64, 2},      {256, 128, 64, 2},       {256, 144, 64, 2},
    {256, 160, 64, 2},      {256, 192, 64, 2},       {192, 128, 64, 3},
    {192, 192, 64, 3},      {64, 64, 64, 2, true},   {64, 128, 64, 2, true},
    {64, 256, 64, 2, true}, {128, 128, 64, 2, true}, {128, 192, 64, 2, true},
});

constexpr auto clusters = std::to_array<ClusterShape>({{1, 1, 1},
                                                       {2, 1, 1},
                                                       {1, 2, 1},
                                                       {2, 2, 1},
                                                       {1, 1, 2},
                                                       {1, 1, 3},
                                                       {1, 1, 4},
                                                       {1, 1, 6},
                                                       {1, 1, 8},
                                                       {2, 1, 2},
                                                       {1, 2, 2}});

constexpr auto portable_tiles =
    std::to_array<TileShape>({{16, 64}, {32, 128}, {64, 64}, {64, 128}, {128, 128}, {128, 256}});

constexpr int prefetch_bytes_per_sm = 80 * 1024;
// A product whose operands arrive sooner than this is bound by the time that a launch takes.
constexpr double early_launch_seconds = 2e-6;

class Enumerator {
 public:
  Enumerator(const Problem& problem, const DeviceDescription& device)
      : problem_(problem), device_(device) {}

  std::vector<Config> all() {
    const bool can_repack = problem_.k > 0 && !(problem_.a.aligned && problem_.b.aligned);
    for (const TileShape& tile : portable_tiles) {
      add_portable(tile, false);
      if (can_repack) add_portable(tile, true);
    }
    for (const HopperTile& tile : hopper_tiles) {
      for (const bool swapped : {false, true}) {
        add_hopper({.family = Family::hopper,
                    .tile_m = swapped ? tile.columns : tile.rows,
                    .tile_n = swapped ? tile.rows : tile.columns,
                    .tile_k = tile.k,
                    .consumers = tile.consumers,
                    .ping_pong = tile.ping_pong,
                    .swapped = swapped,
                    .repack = can_repack});
      }
    }
    return std::move(found_);
  }

 private:
  bool is_wanted(const Config& config) const {
    return problem_.tile == TileShape{} || problem_.tile == TileShape{config.tile_m, config.tile_n};
  }

  void add_portable(TileShape tile, bool repack) {
    Config config = {
        .family = Family::portable, .tile_m = tile.m, .tile_n = tile.n, .repack = repack};
    if (!is_wanted(config)) return;
    const int stage_bytes = tile_of(config, problem_).stage_bytes();
    config.stages = std::clamp(shared_bytes_available(device_, 2) / stage_bytes, 3, 4);
    const bool two_fit = config.stages * stage_bytes <= shared_bytes_available(device_, 2);
    config.blocks_per_sm = two_fit && tile.m * tile.n < 128 * 128 ? 2 : 1;
    add_schedules(config);
  }

  void add_hopper(Config config) {
    if (!device_.has_wgmma() || !is_wanted(config)) return;
    const kernels::HopperShape shape = hopper_shape(config, problem_);
    // A ring of half the size leaves room for a second block, of this kernel or of the next.
    for (int share = 1; share <= shape.blocks_per_sm(); ++share) {
      const int room = shared_bytes_available(device_, share) - shape.ring_offset();
      config.stages = std::min(room / shape.tile.stage_bytes(), kernels::HopperShape::max_stages);
      for (const ClusterShape& cluster : clusters) {
        config.cluster = cluster;
        if (problem_.m <= config.tile_m * (cluster.m - 1)) continue;
        if (problem_.n <= config.tile_n * (cluster.n - 1)) continue;
        config.blocks_per_sm = 1;
        const bool fits = tile_count(config, problem_) <= worker_limit(config, problem_, device_);
        if (fits || cluster.k == 1) add_schedules(config);
        config.blocks_per_sm = share;
        if (share > 1 && !fits) add_schedules(config);
      }
    }
  }

  void add_schedules(Config config) {
    const int workers = worker_limit(config, problem_, device_);
    if (workers == 0) return;
    choose_order(config, workers);
    choose_hints(config);
    add(config);

    const int64_t left_over = tile_count(config, problem_) % workers;
    if (left_over == 0 || config.cluster.k > 1) return;
    // Equal parts keep the workers in step along K, so they share operands in L2.
    const int even = static_cast<int>(workers / left_over);
    for (const int stream : {even / 2, even, even + 1}) {
      config.stream = stream;
      if (stream > 1) add(config);
    }
  }

  void add(const Config& config) {
    if (broken_rule(config, problem_, device_) == nullptr) found_.push_back(config);
  }

  // A wave reads the fewest bytes when its tiles form a square. The bands cut the smaller operand,
  // so that the larger one, which passes once for each band, passes seldom.
  void choose_order(Config& config, int workers) const {
    const int height = config.tile_m * config.cluster.m;
    const int width = config.tile_n * config.cluster.n;
    config.column_bands = problem_.n < problem_.m;
    const int line = config.column_bands ? width : height;
    const int lines = ceil_div(config.column_bands ? problem_.n : problem_.m, line);
    const double square = std::sqrt(static_cast<double>(workers) * height * width) / line;
    const int bands = std::max(1, static_cast<int>(std::lround(lines / square)));
    config.group = ceil_div(lines, bands);
  }

  void choose_hints(Config& config) const {
    if (config.family != Family::hopper) return;
    const auto is_read_once = [&](const Operand& operand, int other_extent, int other_tile) {
      return other_extent <= other_tile && !(operand.broadcast && problem_.batch > 1);
    };
    const bool a_once = is_read_once(problem_.a, problem_.n, config.tile_n * config.cluster.n);
    const bool b_once = is_read_once(problem_.b, problem_.m, config.tile_m * config.cluster.m);
    config.keep_a = a_once ? Keep::briefly : Keep::normal;
    config.keep_b = b_once ? Keep::briefly : Keep::normal;
    const double outputs = 1.0 * problem_.batch * problem_.m * problem_.n;
    const bool d_outgrows_l2 = outputs * size_of(problem_.output) > 1.0 * device_.l2_bytes;
    config.keep_d = d_outgrows_l2 ? Keep::briefly : Keep::normal;

    // Enough to keep memory busy between two kernels. More would delay the prior one's last loads.
    const int step_bytes = tile_of(config, problem_).stage_bytes() * config.blocks_per_sm;
    const int steps = ceil_div(problem_.k, config.tile_k * config.cluster.k);
    config.prefetch_a = config.prefetch_b =
        std::clamp(std::min(prefetch_bytes_per_sm / step_bytes, steps / 3), 2, 4);
    const double inputs = 1.0 * problem_.batch * problem_.k * (1.0 * problem_.m + problem_.n);
    config.early_launch =
        inputs * size_of(problem_.input) < early_launch_seconds * device_.memory_bandwidth;
  }

  const Problem& problem_;
  const DeviceDescription& device_;
  std::vector<Config> found_;
};

}  // namespace

std::vector<Config> candidates(const Problem& problem, const DeviceDescription& device) {
  return Enumerator(problem, device).all();
}

}  // namespace tegula::plan
