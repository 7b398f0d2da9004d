#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "plan/hopper/family.hpp"
#include "plan/menu.hpp"

namespace tegula::plan::hopper {
namespace {

// Each kernel here is the fastest for some sizes. The list is short, so that a workload with any
// number of rows needs few of them.
constexpr auto fixed_kernels = [] {
  enum Flags { plain = 0, swapped = 1, ping_pong = 2 };
  const auto kernel = [](int m, int n, int k, int consumers, Flags flags = plain) {
    return Config{.options = Options{.consumers = consumers,
                                     .ping_pong = flags == ping_pong,
                                     .swapped = flags == swapped},
                  .tile_m = m,
                  .tile_n = n,
                  .tile_k = k};
  };
  // clang-format off
  return std::array{
      // Few rows, then few columns.
      kernel(16, 64, 128, 1, swapped),  kernel(16, 128, 64, 2, swapped),
      kernel(32, 64, 128, 1, swapped),  kernel(32, 128, 64, 2, swapped),
      kernel(64, 16, 128, 1),           kernel(64, 32, 128, 1),
      kernel(128, 32, 64, 2),           kernel(256, 32, 64, 2),
      kernel(256, 64, 64, 2),
      // One wave of small tiles.
      kernel(64, 48, 128, 1),           kernel(64, 80, 64, 1),
      kernel(64, 64, 64, 1),            kernel(64, 64, 128, 1),
      kernel(64, 96, 64, 1),            kernel(96, 64, 64, 1, swapped),
      kernel(64, 128, 64, 1),           kernel(128, 64, 64, 1, swapped),
      kernel(128, 64, 64, 2),           kernel(64, 128, 64, 2, swapped),
      kernel(128, 80, 64, 2),           kernel(64, 256, 64, 2, swapped),
      kernel(64, 192, 64, 1),           kernel(96, 128, 64, 2, swapped),
      kernel(128, 96, 64, 2),           kernel(128, 112, 64, 2),
      kernel(128, 128, 64, 2),
      // Large tiles, in sizes that fill the last wave.
      kernel(128, 144, 64, 2),          kernel(128, 176, 64, 2),
      kernel(256, 96, 64, 2),
      kernel(128, 160, 64, 2),          kernel(160, 128, 64, 2, swapped),
      kernel(128, 192, 64, 2),          kernel(192, 192, 64, 3),
      kernel(128, 208, 64, 2),          kernel(208, 128, 64, 2, swapped),
      kernel(128, 224, 64, 2),          kernel(128, 240, 64, 2),
      kernel(128, 256, 64, 2),          kernel(256, 128, 64, 2, swapped),
      kernel(256, 144, 64, 2),          kernel(144, 256, 64, 2, swapped),
      kernel(256, 160, 64, 2),          kernel(160, 256, 64, 2, swapped),
      // Short K, where storing a tile takes as long as multiplying it.
      kernel(64, 64, 64, 2, ping_pong), kernel(64, 128, 64, 2, ping_pong),
      kernel(128, 64, 64, 2, ping_pong),
      kernel(128, 128, 64, 2, ping_pong), kernel(128, 192, 64, 2, ping_pong),
  };
  // clang-format on
}();

// For groups of rows: of the tiles that narrow, it loads the least for each sum.
constexpr Config square_narrowing_kernel = {.options = Options{.consumers = 3, .swapped = true},
                                            .tile_m = 192,
                                            .tile_n = 192,
                                            .tile_k = 64};

// For 16-bit types these take the place of the swapped ones above, from this height up. Each serves
// four heights, so that hardly a row is wasted.
constexpr int least_flexible_height = 96;
// clang-format off
constexpr auto flexible_kernels = std::to_array<TileShape>({
    {96, 64},  {128, 64},
    {96, 128}, {128, 128}, {160, 128}, {192, 128}, {224, 128}, {256, 128},
    {160, 192}, {192, 192},
    {96, 256}, {128, 256}, {160, 256}});

// For packed weights, which are always wgmma's rows. Their steps are deep, since they are few bytes.
constexpr auto packed_kernels = std::to_array<std::array<int, 4>>({  // m, n, k and consumers
    {8, 64, 256, 1},    {8, 128, 128, 2},   {8, 128, 256, 2},
    {16, 64, 128, 1},   {16, 64, 256, 1},   {16, 128, 128, 1}, {16, 128, 128, 2},  {16, 128, 256, 2},
    {16, 192, 128, 3},  {16, 256, 128, 2},  {16, 384, 128, 3},
    {32, 64, 256, 1},   {32, 128, 128, 1},  {32, 128, 128, 2}, {32, 128, 256, 2},  {32, 192, 128, 3},
    {32, 256, 128, 2},  {32, 384, 128, 3},
    {64, 64, 128, 1},   {64, 128, 128, 1},  {64, 128, 128, 2}, {64, 192, 128, 3},  {64, 256, 128, 2},
    {128, 64, 128, 1},  {128, 128, 64, 2},  {128, 128, 128, 2}, {128, 192, 64, 3}, {128, 192, 128, 3},
    {128, 256, 64, 2},  {192, 128, 64, 2},  {256, 128, 64, 2}});

constexpr auto clusters = std::to_array<ClusterShape>({
    {1, 1, 1}, {2, 1, 1}, {1, 2, 1},
    {1, 1, 2}, {1, 1, 3}, {1, 1, 4}, {1, 1, 6}, {1, 1, 8},
    {4, 1, 1}, {1, 4, 1}, {4, 2, 1}, {2, 4, 1}});

// clang-format on

// The same accumulators, with the other operand along their rows.
Config mirrored(Config config) {
  std::swap(config.tile_m, config.tile_n);
  options_of(config).swapped = !options_of(config).swapped;
  return config;
}

class Enumerator {
 public:
  explicit Enumerator(Menu& menu) : menu_(menu) {}

  void add_all() {
    for (Config config : kernels()) {
      config.tile_k = as_deep_as(config.tile_k);
      if (!takes_deep_steps(config, problem_)) config.tile_k = as_deep_as(64);
      // A thread must hold the gate's sums beside B's.
      if (problem_.gated && !problem_.packing() && options_of(config).swapped &&
          config.tile_m <= 64)
        options_of(config).consumers = 1;
      if (can_flex(problem_) && !problem_.packing() && options_of(config).swapped &&
          config.tile_m >= least_flexible_height)
        continue;
      add(config);
      if (gains_by_mirroring(config)) add(mirrored(config));
      if (can_transpose(problem_)) add_transposing(config);
    }
    if (can_flex(problem_))
      std::ranges::for_each(flexible_kernels, [&](TileShape tile) { add_flexible(tile); });
  }

 private:
  std::vector<Config> kernels() const {
    std::vector<Config> kernels;
    if (!problem_.packing()) {
      kernels.assign(fixed_kernels.begin(), fixed_kernels.end());
      if (problem_.grouping == kernels::Grouping::m) kernels.push_back(square_narrowing_kernel);
      return kernels;
    }
    for (const auto& [m, n, k, consumers] : packed_kernels) {
      kernels.push_back({.options = Options{.consumers = consumers, .swapped = true},
                         .tile_m = m,
                         .tile_n = n,
                         .tile_k = k});
    }
    return kernels;
  }

  // The lists are for 16-bit types. The others take as many bytes of K.
  int as_deep_as(int tile_k) const { return tile_k * 2 / size_of(problem_.input()); }

  // Along an accumulator's rows, a bias is cheaper to read and transposed tf32 needs no repack.
  bool gains_by_mirroring(const Config& config) const {
    return (options_of(config).ping_pong && problem_.epilogue_work().column_loads > 0) ||
           (needs_repack(config, problem_) && !needs_repack(mirrored(config), problem_));
  }

  // The cost model knows neither the groups' sizes nor how far their tiles drift out of step.
  bool suits_groups(const Config& config, const kernels::HopperShape& shape) const {
    if (problem_.tile != TileShape{}) return true;
    // Such sizes are there to fill a last wave.
    const bool has_three = options_of(config).consumers == 3;
    if ((has_three && (problem_.packing() || !shape.narrows())) ||
        (config.tile_m > 128 && config.tile_m % 32 != 0))
      return false;
    // A tile that narrows still takes all its sums through the epilogue.
    constexpr int most_instructions = 20;
    if (shape.narrows() &&
        (problem_.input_count() > 0 || problem_.epilogue_work().instructions > most_instructions) &&
        !problem_.packing())
      return false;
    // It also loads all its rows of A, and is up to 15% faster if a pair shares the larger operand.
    if (shape.narrows() && is_tall_and_alone(config)) return false;
    // Tiles of many heights drift apart, and a large group's would each read B from memory.
    if (shape.narrows()) return problem_.m / problem_.batch <= 2 * config.tile_m;
    return config.cluster.sharing_operands() == 1;
  }

  bool is_tall_and_alone(const Config& config) const {
    const bool could_pair = problem_.n > config.tile_n && problem_.limits.cluster_size > 1;
    return config.tile_m >= 2 * config.tile_n && config.cluster.size() == 1 && could_pair &&
           !problem_.packing() && !problem_.gated;
  }

  void add_transposing(Config config) {
    options_of(config).transposing = true;
    config.tile_k = as_deep_as(64);
    add(config);
    add(mirrored(config));
  }

  void add_flexible(TileShape tile) {
    Config config = {.options = Options{.consumers = tile.n == 256 ? 2 : tile.n / wgmma_rows,
                                        .swapped = true,
                                        .flexible = true},
                     .tile_m = tile.m,
                     .tile_n = tile.n};
    const kernels::HopperShape shape = shape_of(config, problem_);
    for (; config.tile_m >= shape.least_width(); config.tile_m -= shape.width_step()) add(config);
  }

  // Whether a lower tile would cover M with as many rows of tiles.
  bool is_needlessly_tall(const Config& config) const {
    const auto rows = [&](int height) {
      return detail::ceil_div(int64_t{problem_.m}, height * config.cluster.m);
    };
    return options_of(config).flexible && problem_.tile == TileShape{} &&
           rows(config.tile_m - kernels::wgmma_width_grain) == rows(config.tile_m);
  }

  // Whether a pair shares its much smaller operand, though it could share the larger one. Over many
  // waves that takes 1 to 2% longer at the power limit.
  bool is_oblong_pair(const Config& config) const {
    const auto is_so = [](int sharers, int length, int across, int extent_across) {
      return sharers > 1 && length >= 2 * across &&
             detail::ceil_div(extent_across, across) % 2 == 0;
    };
    return problem_.grouping == kernels::Grouping::none &&
           (is_so(config.cluster.m, config.tile_m, config.tile_n, problem_.n) ||
            is_so(config.cluster.n, config.tile_n, config.tile_m, problem_.m));
  }

  void add(Config config) {
    if (!menu_.wants(config)) return;
    if (std::ranges::count(seen_, config) > 0) return;
    seen_.push_back(config);
    config.repack = needs_repack(config, problem_);
    kernels::HopperShape shape = shape_of(config, problem_);
    shape.exchange = {};
    // A ring of half the size leaves room for a second block, of this kernel or of the next.
    for (int share = 1; share <= (is_small_and_packed(config) ? 2 : shape.blocks_per_sm());
         ++share) {
      const int room = shared_bytes_available(device_, share) - shape.ring_offset();
      config.stages = std::min(room / shape.tile.stage_bytes(), kernels::HopperShape::max_stages);
      // Two consumers empty so short a ring faster than it fills.
      if (share > 1 && config.stages < 4 && shape.consumers > 1 && !problem_.packing()) break;
      for (const ClusterShape& cluster : clusters) {
        config.cluster = cluster;
        if (problem_.grouping == kernels::Grouping::m && !suits_groups(config, shape)) continue;
        if (problem_.m <= config.tile_m * (cluster.m - 1)) continue;
        if (problem_.n <= config.tile_n * (cluster.n - 1)) continue;
        if (!is_needlessly_tall(config)) add_cluster(config, share);
      }
    }
  }

  // Its ring takes an SM's `share` of shared memory.
  void add_cluster(Config config, int share) {
    const ClusterShape cluster = config.cluster;
    const bool fits = tile_count(config, problem_) <= worker_limit(config, problem_, device_);
    if (!fits && (cluster.sharing_operands() > 2 || is_oblong_pair(config))) return;
    if (fits && options_of(config).ping_pong) return;  // the second consumer would have no tile
    // Over several waves, blocks that paired up on one SM would fall far behind the rest.
    const bool is_fixed = cluster.k == problem_.fixed_split;
    if (fits || ((cluster.k == 1 || is_fixed) && share == 1)) add_rings(config, share == 1);
    if (!fits && cluster.k == 1 && share == 1) add_with_room_for_inputs(config);
    config.blocks_per_sm = share;
    if (share > 1 && (fills_device(config) || (is_small_and_packed(config) && cluster.size() == 1)))
      add_rings(config, true);
  }

  bool is_small_and_packed(const Config& config) const {
    return problem_.packing() && config.tile_m <= 64;
  }

  // Memory serves all stages side by side, so decoding gets a deep ring's weights late and in
  // bursts. A ring that only just keeps memory busy is up to 12% faster.
  void add_rings(Config config, bool adds_shallow) {
    menu_.add_schedules(config);
    if (!adds_shallow || !is_small_and_packed(config)) return;
    constexpr double seconds_in_flight = 2.9e-6;
    constexpr int least_stages = 4;
    const double step_bytes = 1.0 * device_.sm_count * config.blocks_per_sm *
                              tile_of(config, problem_).packed_bytes(config.tile_n);
    const auto stages =
        static_cast<int>(std::lround(seconds_in_flight * device_.memory_bandwidth / step_bytes));
    if (std::max(stages, least_stages) >= config.stages) return;
    config.stages = std::max(stages, least_stages);
    menu_.add_schedules(config);
  }

  // Gives up stages for as long as an epilogue's inputs gain buffers by it.
  void add_with_room_for_inputs(Config config) {
    constexpr int least_stages = 3;
    const auto buffers = [&] { return shape_of(config, problem_).exchange.buffers; };
    for (int last = buffers(); last > 0 && --config.stages >= least_stages;) {
      if (std::exchange(last, buffers()) < last) menu_.add(config);
    }
  }

  // With fewer blocks, the SMs that have two would hold up those that have one.
  bool fills_device(const Config& config) const {
    const int64_t blocks = tile_count(config, problem_) * config.cluster.size();
    return 10 * blocks >= 9 * config.blocks_per_sm * device_.sm_count;
  }

  Menu& menu_;
  const Problem& problem_ = menu_.problem;
  const DeviceDescription& device_ = menu_.device;
  std::vector<Config> seen_;
};

}  // namespace

void HopperFamily::propose(Menu& menu) const { Enumerator(menu).add_all(); }

}  // namespace tegula::plan::hopper
