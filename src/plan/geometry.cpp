#include "plan/geometry.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace tegula::plan {
namespace {

using detail::ceil_div;

using kernels::Grouping;

Repacked repacked(const Operand& operand, int lines, const Config& config, const Problem& problem) {
  if (operand.aligned && !splits_floats(config, problem)) return {};
  const int element_bytes = size_of(problem.input);
  const bool k_major = major_of(operand) == Major::k;
  const int64_t rows = k_major ? lines : problem.k;
  int64_t columns = k_major ? depth_of(config, problem) : lines;
  if (k_major && problem.grouping == Grouping::k) {
    columns = (columns / config.tile_k + problem.batch) * config.tile_k;
  }
  // TMA is fastest when a panel's row is one cache line.
  const int64_t row_bytes = columns * element_bytes;
  const int64_t pitch =
      detail::round_up(row_bytes, row_bytes < swizzle_bytes ? vector_bytes : swizzle_bytes);
  const int matrices = operand.broadcast ? 1 : problem.batch;
  return {.columns = columns,
          .pitch = pitch / element_bytes,
          .batch_stride = matrices > 1 ? rows * pitch / element_bytes : 0,
          .bytes = rows * pitch * matrices};
}

// Of clusters' tiles. For groups of rows, it has as many as any offsets could make.
TileOrder order_of(const Config& config, const Problem& problem) {
  const int height = config.tile_m * config.cluster.m;
  const bool cuts_rows = problem.grouping == Grouping::m;
  const int64_t starts = cuts_rows ? std::min(problem.batch, problem.m) : 1;
  return {
      .batch = cuts_rows ? 1 : problem.batch,
      .rows = static_cast<int>((problem.m + starts * (height - 1)) / height),
      .columns = static_cast<int>(ceil_div(int64_t{problem.n}, config.tile_n * config.cluster.n)),
      .group = config.group,
      .column_bands = config.column_bands};
}

}  // namespace

kernels::RepackMode repack_mode(const Config& config, const Problem& problem) {
  if (splits_floats(config, problem)) return kernels::RepackMode::split;
  const auto [a, b] = operands_of(config, problem);
  const bool has_k_major = major_of(a) == Major::k || major_of(b) == Major::k;
  return problem.grouping == Grouping::k && has_k_major ? kernels::RepackMode::spread
                                                        : kernels::RepackMode::copy;
}

int depth_of(const Config& config, const Problem& problem) {
  return splits_floats(config, problem) ? 2 * detail::round_up(problem.k, split_run) : problem.k;
}

kernels::GemmTile tile_of(const Config& config, const Problem& problem) {
  const bool is_split = splits_floats(config, problem);
  const auto [a, b] = operands_of(config, problem);
  return {.input = problem.input,
          .a_major = major_of(a),
          .b_major = major_of(b),
          .m = config.tile_m,
          .n = config.tile_n,
          .k = config.tile_k,
          .is_tf32 = problem.precision == Precision::tf32 || is_split,
          .promotes = (detail::is_fp8(problem.input) && !problem.fast_accumulation) ||
                      problem.scales_change_along_k || is_split,
          .is_split = is_split,
          .gated = problem.gated,
          .scaling = problem.scales_change_along_k ? problem.scaling : kernels::Scaling{},
          .grouping = problem.grouping};
}

kernels::GemmTile loaded_tile(const Config& config, const Problem& problem) {
  kernels::GemmTile tile = tile_of(config, problem);
  if (config.family != Family::hopper) return tile;
  const auto loaded = [](int lines, int extent, int sharers) {
    return detail::round_up(std::min(lines, extent), sharers);
  };
  if (tile.a_major == Major::k) tile.m = loaded(tile.m, problem.m, config.cluster.n);
  if (tile.b_major == Major::k && !tile.gated) tile.n = loaded(tile.n, problem.n, config.cluster.m);
  return tile;
}

kernels::HopperShape hopper_shape(const Config& config, const Problem& problem) {
  kernels::GemmTile tile = tile_of(config, problem);
  if (config.flexible) tile.m = detail::round_up(tile.m, kernels::row_tile_grain);
  return {.tile = tile,
          .output = problem.output,
          .consumers = config.consumers,
          .ping_pong = config.ping_pong,
          .swapped = config.swapped,
          .tma_store = problem.d.aligned,
          .flexible = config.flexible};
}

int stored_box_rows(const Config& config, const Problem& problem) {
  return std::gcd(hopper_shape(config, problem).staging().box_rows(), config.tile_m);
}

int loads_along_accumulator(const Config& config, const Problem& problem) {
  return config.swapped ? problem.epilogue_work.row_loads : problem.epilogue_work.column_loads;
}

int row_grain(const Config& config, const Problem& problem) {
  const bool narrows = config.family == Family::hopper && hopper_shape(config, problem).narrows();
  return narrows && config.cluster.m == 1 ? kernels::row_tile_grain
                                          : config.tile_m * config.cluster.m;
}

int threads_per_block(const Config& config, const Problem& problem,
                      const DeviceDescription& device) {
  return config.family == Family::hopper
             ? hopper_shape(config, problem).threads()
             : portable_shape(config, problem).warps() * device.warp_size;
}

int shared_bytes(const Config& config, const Problem& problem) {
  return config.family == Family::hopper ? hopper_shape(config, problem).shared_bytes(config.stages)
                                         : portable_shape(config, problem).shared_bytes();
}

int shared_bytes_available(const DeviceDescription& device, int blocks) {
  const int reserved = device.shared_bytes_per_sm - device.shared_bytes_per_block;
  return device.shared_bytes_per_sm / blocks - reserved;
}

int worker_limit(const Config& config, const Problem& problem, const DeviceDescription& device) {
  const int size = config.cluster.size();
  // With no more blocks than that, it does not matter where the device puts them.
  if (is_limited(problem, device)) return problem.max_sms / size;
  if (size <= 2) return device.sm_count * config.blocks_per_sm / size;
  // A cluster lies within one group of SMs, and 8 of an H100's or H200's 132 are in none. These
  // sizes give the driver's own counts. One cluster too many would wait for a second wave.
  constexpr std::array groups = {18, 18, 16, 16, 16, 16, 16, 8};
  int clusters = 0;
  for (const int sms : groups) clusters += sms * config.blocks_per_sm / size;
  return clusters * device.sm_count / 132;
}

int64_t tile_count(const Config& config, const Problem& problem) {
  const TileOrder order = order_of(config, problem);
  return int64_t{order.batch} * order.rows * order.columns;
}

Schedule schedule_of(const Config& config, const Problem& problem, int worker_limit) {
  const TileOrder order = order_of(config, problem);
  const int tiles = order.count();
  Schedule schedule = {.order = order,
                       .cluster = config.cluster,
                       // A cluster that splits K adds up its sums in its ring, so it does one tile.
                       .workers = config.cluster.k > 1 ? tiles : std::min(tiles, worker_limit),
                       .steps = ceil_div(depth_of(config, problem), config.tile_k),
                       .whole_tiles = tiles,
                       .streamed_steps = 0,
                       .partials = nullptr};
  if (config.stream > 1 && tiles % worker_limit != 0 && schedule.steps > 1) {
    const int64_t steps_left = int64_t{tiles % worker_limit} * schedule.steps;
    schedule.whole_tiles = tiles - tiles % worker_limit;
    schedule.streamed_steps = std::max(static_cast<int>(ceil_div(steps_left, worker_limit)),
                                       ceil_div(schedule.steps, config.stream));
    schedule.workers = schedule.whole_tiles > 0
                           ? worker_limit
                           : static_cast<int>(ceil_div(steps_left, schedule.streamed_steps));
  }
  return schedule;
}

Coordinate wave_shape(const Schedule& schedule) {
  const TileOrder& order = schedule.order;
  const int lines = order.column_bands ? order.columns : order.rows;
  const int length = order.column_bands ? order.rows : order.columns;
  const int band = std::min({order.group, lines, schedule.workers});
  const int along = std::min(length, ceil_div(schedule.workers, band));
  const int across = std::min(lines, std::max(band, schedule.workers / along));
  return order.column_bands ? Coordinate{along, across} : Coordinate{across, along};
}

Workspace copies_of(const Config& config, const Problem& problem) {
  Workspace workspace;
  if (config.repack) {
    const auto [a, b] = operands_of(config, problem);
    workspace.a = repacked(a, problem.m, config, problem);
    workspace.b = repacked(b, problem.d_columns(), config, problem);
    if (problem.gated) workspace.gate = workspace.b;
  }
  return workspace;
}

Workspace workspace_of(const Config& config, const Problem& problem, const Schedule& schedule) {
  Workspace workspace = copies_of(config, problem);
  // The first entry holds their count.
  if (problem.grouping == Grouping::m)
    workspace.row_tile_bytes = (schedule.order.rows + 1) * int64_t{sizeof(kernels::RowTile)};
  if (const int streamed = schedule.order.count() - schedule.whole_tiles; streamed > 0) {
    const int64_t slots = schedule.partial_slot(schedule.workers - 1, streamed, 0);
    workspace.partial_bytes = slots * config.tile_m * config.tile_n * int64_t{sizeof(float)};
  }
  return workspace;
}

}  // namespace tegula::plan
