#include "plan/geometry.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace tegula::plan {
namespace {

using detail::ceil_div;

using kernels::Grouping;

Repacked repacked(const Operand& operand, int lines, const Config& config, const Problem& problem) {
  if (operand.aligned && !splits_floats(config, problem)) return {};
  const int element_bytes = size_of(problem.input());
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
      .batch = cuts_rows ? 1 : ceil_div(problem.batch, config.family().bundle(config)),
      .rows = static_cast<int>((problem.m + starts * (height - 1)) / height),
      .columns = static_cast<int>(ceil_div(int64_t{problem.n}, config.tile_n * config.cluster.n)),
      .band = config.band,
      .column_bands = config.column_bands};
}

}  // namespace

bool needs_repack(const Config& config, const Problem& problem) {
  const Operands operands = operands_of(config, problem);
  return problem.k > 0 &&
         (!operands.a.aligned || !operands.b.aligned || splits_floats(config, problem));
}

kernels::RepackMode repack_mode(const Config& config, const Problem& problem) {
  if (splits_floats(config, problem)) return kernels::RepackMode::split;
  const auto [a, b, multiplied] = operands_of(config, problem);
  const bool has_k_major = major_of(a) == Major::k || major_of(b) == Major::k;
  return problem.grouping == Grouping::k && has_k_major ? kernels::RepackMode::spread
                                                        : kernels::RepackMode::copy;
}

int depth_of(const Config& config, const Problem& problem) {
  return splits_floats(config, problem) ? 2 * detail::round_up(problem.k, split_run) : problem.k;
}

kernels::GemmTile tile_of(const Config& config, const Problem& problem) {
  const Operands operands = operands_of(config, problem);
  const auto in_loop = [&](kernels::OperandFormat format) {
    format.multiplied = operands.multiplied;
    if (format.scale_depth == 0) format.scales = kernels::ScaleSpan::none;
    return format;
  };
  return {.a_format = in_loop(problem.a_format),
          .b_format = in_loop(problem.b_format),
          .a_major = major_of(operands.a),
          .b_major = major_of(operands.b),
          .m = config.tile_m,
          .n = config.tile_n,
          .k = config.tile_k,
          .promotes = (detail::is_fp8(problem.input()) && !problem.fast_accumulation) ||
                      problem.scales_change_along_k() ||
                      operands.multiplied == kernels::Multiplied::tf32_pair,
          .gated = problem.gated,
          .grouping = problem.grouping};
}

std::string stages_text(const Config& config, const Problem& problem,
                        const DeviceDescription& device) {
  return fmt::format("{} stages in {:.0f} KiB", config.stages,
                     resources_of(config, problem, device).shared_bytes / 1024.0);
}

int shared_bytes_available(const DeviceDescription& device, int blocks) {
  const int reserved = device.shared_bytes_per_sm - device.shared_bytes_per_block;
  return device.shared_bytes_per_sm / blocks - reserved;
}

int worker_limit(const Config& config, const Problem& problem, const DeviceDescription& device) {
  const int size = config.cluster.size();
  // With no more blocks than that, it does not matter where the device puts them.
  if (is_limited(problem, device)) return problem.max_sms / size;
  return resident_clusters(device, size, config.blocks_per_sm);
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
                       .streamed_pitch = 1,
                       .partials = nullptr};
  if (config.stream > 1 && tiles % worker_limit != 0 && schedule.steps > 1) {
    const int64_t left = tiles % worker_limit;
    schedule.whole_tiles = tiles - tiles % worker_limit;
    const int run = std::max(static_cast<int>(ceil_div(left * schedule.steps, worker_limit)),
                             ceil_div(schedule.steps, config.stream));
    const int parts = ceil_div(schedule.steps, run);
    schedule.streamed_steps = run;
    schedule.streamed_pitch = left * parts <= worker_limit ? parts * run : schedule.steps;
    schedule.workers = schedule.whole_tiles > 0
                           ? worker_limit
                           : static_cast<int>(ceil_div(left * schedule.streamed_pitch, run));
  }
  return schedule;
}

Coordinate wave_shape(const Schedule& schedule) {
  const TileOrder& order = schedule.order;
  const int lines = order.column_bands ? order.columns : order.rows;
  const int length = order.column_bands ? order.rows : order.columns;
  const int band = std::min({order.band, lines, schedule.workers});
  const int along = std::min(length, ceil_div(schedule.workers, band));
  const int across = std::min(lines, std::max(band, schedule.workers / along));
  return order.column_bands ? Coordinate{along, across} : Coordinate{across, along};
}

TotalParts parts_of(const FormulaStep& total, const Config& config, const Problem& problem) {
  const Coordinate size = config.family().part_size(config, problem);
  const bool of_rows = is_of_rows(total.term);
  const int lines = of_rows ? problem.m : problem.d_columns();
  const int count =
      of_rows ? ceil_div(problem.d_columns(), size.column) : ceil_div(problem.m, size.row);
  const int matrices = problem.grouping == Grouping::m ? 1 : problem.batch;
  return {lines, count, matrices, int64_t{lines} * count * matrices * size_of(total.type)};
}

int64_t total_bytes(const Config& config, const Problem& problem) {
  int64_t bytes = 0;
  for (const FormulaStep& step : problem.epilogue) {
    if (is_total(step.term)) bytes += parts_of(step, config, problem).bytes;
  }
  return bytes;
}

Workspace copies_of(const Config& config, const Problem& problem) {
  Workspace workspace;
  if (config.repack) {
    const auto [a, b, multiplied] = operands_of(config, problem);
    workspace.a = repacked(a, problem.m, config, problem);
    workspace.b = repacked(b, problem.d_columns(), config, problem);
    if (problem.gated) workspace.gate = workspace.b;
  }
  return workspace;
}

Workspace workspace_of(const Config& config, const Problem& problem, const Schedule& schedule) {
  Workspace workspace = copies_of(config, problem);
  workspace.total_bytes = total_bytes(config, problem);
  // The first entry holds their count.
  if (problem.grouping == Grouping::m)
    workspace.row_tile_bytes = (schedule.order.rows + 1) * int64_t{sizeof(kernels::RowTile)};
  if (const int streamed = schedule.order.count() - schedule.whole_tiles; streamed > 0) {
    const int64_t slots = schedule.partial_slot(schedule.workers - 1, streamed, 0);
    workspace.partial_bytes = slots * config.tile_m * config.tile_n * sum_bytes(problem);
  }
  return workspace;
}

double operand_bytes(const Problem& problem) {
  return 1.0 * problem.batch * problem.k * (problem.m + problem.n * problem.b_share()) *
         size_of(problem.input());
}

bool is_bound_by_reading(const Problem& problem, const DeviceDescription& device) {
  constexpr double margin = 1.5;
  const double per_cycle = problem.is_wide()
                               ? wide_multiply_adds_per_sm_cycle(device, problem.input())
                               : multiply_adds_per_sm_cycle(device, problem.input());
  const double multiply_adds = 1.0 * problem.batch * problem.m * problem.n * problem.k;
  return operand_bytes(problem) * per_cycle * device.sm_count * device.clock_rate >
         margin * multiply_adds * device.memory_bandwidth;
}

}  // namespace tegula::plan
