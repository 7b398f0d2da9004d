#include "ops/gemm/launches.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "ops/gemm/head_start.hpp"
#include "ops/gemm/source.hpp"
#include "ops/gemm/totals.hpp"
#include "ops/overlap.hpp"

namespace tegula::ops {
namespace {

using plan::Config;
using plan::Problem;

// Also points `matrix` at the copy.
kernels::RepackJob repack_job(GlobalMatrix<const void>& matrix, const plan::Operand& operand,
                              const plan::Repacked& copy, const plan::Problem& problem, int parts,
                              std::byte* destination, kernels::GatheredRows gathered = {}) {
  if (copy.bytes == 0) return {};
  GlobalMatrix<const void> stored = matrix;
  if (gathered.indices != nullptr) stored.rows = std::max(gathered.count, 1);
  const auto [begin, end] = address_range(stored, problem.input(), problem.batch);
  kernels::RepackJob job = {.source = matrix,
                            .source_begin = begin,
                            .source_end = end,
                            .destination = destination,
                            .is_k_major = major_of(operand) == Major::k,
                            .transposes = matrix.row_stride == 1 && matrix.column_stride != 1 &&
                                          gathered.indices == nullptr,
                            .vectors_per_row = static_cast<uint32_t>(
                                copy.pitch * size_of(problem.input()) / vector_bytes / parts),
                            .vectors = static_cast<uint32_t>(copy.bytes / vector_bytes / parts),
                            .pieces = 0,
                            .gathered = gathered};
  const Coordinate each = job.transposed_pieces();
  job.pieces = job.transposes
                   ? job.vectors / job.vectors_per_row / matrix.rows * each.row * each.column
                   : detail::ceil_div(job.vectors, uint32_t{kernels::repack_threads *
                                                            kernels::repack_vectors_per_thread});
  matrix = {destination, matrix.rows, static_cast<int>(copy.columns),
            copy.pitch,  1,           copy.batch_stride};
  return job;
}

runtime::KernelSource repack_source(const Problem& problem, const Config& config) {
  const auto mode = static_cast<size_t>(repack_mode(config, problem));
  return kernel_source(
      "repack_operands", "gemm/repack",
      fmt::format("TEGULA_KERNEL(repack_threads, 1)\n"
                  "repack_operands(const TEGULA_GRID_CONSTANT RepackParams params) {{\n"
                  "  repack<tegula::uint{}_t, RepackMode::{}>(params);\n}}\n",
                  8 * size_of(problem.input()), std::array{"copy", "split", "spread"}.at(mode)));
}

void repack(const runtime::Kernel& kernel, Call& call) {
  Product& product = call.product;
  const Problem& problem = product.problem;
  const int parts = splits_floats(call.config, problem) ? 2 : 1;
  const plan::Operands found = operands_of(call.config, problem);
  const plan::Workspace copies = copies_of(call.config, problem);
  const Product sources = product;
  kernels::RepackParams params = {
      .jobs = {repack_job(product.a, found.a, copies.a, problem, parts, call.workspace,
                          product.a_rows),
               repack_job(product.b, found.b, copies.b, problem, parts,
                          call.workspace + call.layout.b_offset()),
               repack_job(product.gate, found.b, copies.gate, problem, parts,
                          call.workspace + call.layout.gate_offset())},
      .groups = product.groups,
      .keeps_blocks = problem.scales_change_along_k(),
      .head_start = {}};
  if (call.keeps_a) params.jobs[0] = {};
  if (call.keeps_b) params.jobs[1] = params.jobs[2] = {};
  int64_t pieces = 0;
  for (const kernels::RepackJob& job : params.jobs) pieces += job.pieces;
  if (pieces == 0) return;
  const runtime::Launch how = call.helper(pieces, kernels::repack_threads);
  constexpr EarlyReading briefly = {.seconds = 0.4e-6};
  params.head_start = head_start(sources, call.backend.description(), how.grid.x, briefly, briefly);
  launch(kernel, how, params);
}

runtime::KernelSource row_tiles_source(const Problem& /*problem*/, const Config& /*config*/) {
  return kernel_source("cut_groups", "gemm/row_tiles",
                       "TEGULA_KERNEL(arch::warp_size, 1)\n"
                       "cut_groups(const GroupParams groups, int height, int grain) {\n"
                       "  list_row_tiles(groups, height, grain);\n}\n");
}

void list_row_tiles(const runtime::Kernel& kernel, Call& call) {
  const plan::DeviceDescription& device = call.backend.description();
  std::byte* const scratch = call.workspace + call.layout.scratch_offset();
  call.product.groups.row_tiles = {reinterpret_cast<int*>(scratch),
                                   reinterpret_cast<kernels::RowTile*>(scratch) + 1};
  launch(kernel, call.helper(1, device.warp_size), call.product.groups,
         call.config.tile_m * call.config.cluster.m,
         resources_of(call.config, call.product.problem, device).row_grain);
}

runtime::KernelSource fix_up_source(const Problem& problem, const Config& /*config*/) {
  return kernel_source({.entry = "add_partial_sums",
                        .header = "partial_sums",
                        .definitions = "",
                        .bounds = "fix_up_threads, 1",
                        .params_type = "FixUpParams",
                        .body = "fix_up<Finish>(params, fused);"},
                       problem);
}

void add_partial_sums(const runtime::Kernel& kernel, Call& call) {
  if (call.schedule.streamed_steps == 0) return;
  const Coordinate tile = {call.config.tile_m,
                           tile_of(call.config, call.product.problem).d_columns()};
  // Past this many blocks they would run in several waves, each waiting for a few loads.
  const uint32_t resident_blocks = 4 * call.backend.description().sm_count;
  kernels::FixUpParams params = {call.product.output, call.schedule, tile, 1};
  if (params.pieces > resident_blocks)
    params = {call.product.output, call.schedule, tile, kernels::FixUpParams::most_together};
  // With few sums and many parts, threads share the parts so that each waits for memory once.
  const int parts = detail::ceil_div(call.schedule.steps, call.schedule.streamed_steps);
  while (params.together == 1 && 2 * params.pieces <= resident_blocks &&
         params.sharers < params.most_sharers &&
         static_cast<int>(params.sharers) * params.parts_at_once < parts) {
    params = {call.product.output, call.schedule, tile, 1, 2 * params.sharers};
  }
  launch(kernel, call.helper(params.pieces, kernels::fix_up_threads), params, call.fused());
}

// Aligned rows are zeroed as if their elements had 16 bytes.
int zeroed_bytes(const Problem& problem) {
  return problem.d.aligned ? vector_bytes : size_of(problem.output);
}

runtime::KernelSource spare_rows_source(const Problem& problem, const Config& /*config*/) {
  return kernel_source(
      "zero_rest", "gemm/spare_rows",
      fmt::format("TEGULA_KERNEL(SpareRowsParams::threads, 1)\n"
                  "zero_rest(const TEGULA_GRID_CONSTANT SpareRowsParams params) {{\n"
                  "  zero_spare_rows<{}>(params);\n}}\n",
                  zeroed_bytes(problem)));
}

void zero_spare_rows(const runtime::Kernel& kernel, Call& call) {
  const Product& product = call.product;
  kernels::SpareRowsParams params = {
      .row_tiles = product.groups.row_tiles, .outputs = {}, .sides = {}, .side_bytes = {}};
  if (call.args.groups->zeroes_rest_of_d) params.outputs[0] = product.output.d;
  if (call.args.groups->zeroes_rest_of_saves) {
    std::ranges::copy(product.epilogue.saved, params.outputs + 1);
    std::ranges::copy(product.epilogue.side, params.sides);
    std::ranges::transform(product.problem.sides(), params.side_bytes,
                           [](const plan::FormulaStep& step) { return size_of(step.type); });
  }
  const int together = zeroed_bytes(product.problem) / size_of(product.problem.output);
  for (GlobalMatrix<void>& output : params.outputs) {
    output.columns /= together;
    output.row_stride /= together;
  }
  launch(kernel, call.helper(call.backend.description().sm_count, params.threads), params);
}

constexpr Launcher repacking = {repack_source, repack};
constexpr Launcher listing = {row_tiles_source, list_row_tiles};
constexpr Launcher fixing_up = {fix_up_source, add_partial_sums};
constexpr Launcher zeroing = {spare_rows_source, zero_spare_rows};

}  // namespace

runtime::Launch Call::helper(int64_t pieces, int threads) const {
  if (is_limited(product.problem, backend.description()))
    pieces = std::min<int64_t>(pieces, product.problem.max_sms);
  return {.grid = {static_cast<uint32_t>(pieces)},
          .block = {static_cast<uint32_t>(threads)},
          .dependent = main.dependent,
          .stream = main.stream,
          .may_be_plain = true};
}

kernels::FusedParams Call::fused() const {
  kernels::FusedParams params;
  if (takes_fused_params(product.problem)) {
    params = {.gate_map = {},
              .saved_maps = {},
              .gate = product.gate,
              .scales = product.scales,
              .groups = product.groups,
              .epilogue = writing_parts(*this)};
  }
  return params;
}

std::pair<uint64_t, uint64_t> address_range(const GlobalMatrix<const void>& matrix, DataType type,
                                            int batch) {
  const auto [begin, end] =
      byte_span({matrix.data, type, matrix.rows, matrix.columns, matrix.row_stride,
                 matrix.column_stride, batch, matrix.batch_stride});
  const auto start = reinterpret_cast<uint64_t>(matrix.data);
  return {start + begin, start + end};
}

const Launcher& main_launcher(const Config& config) {
  return std::visit([](const auto& own) -> const Launcher& { return own.launcher(); },
                    config.options);
}

std::vector<const Launcher*> launchers_of(const Problem& problem, const Config& config) {
  std::vector<const Launcher*> launchers;
  if (config.repack) launchers.push_back(&repacking);
  if (problem.grouping == kernels::Grouping::m) launchers.push_back(&listing);
  launchers.push_back(&main_launcher(config));
  if (config.stream > 1) launchers.push_back(&fixing_up);
  if (problem.has_totals()) launchers.push_back(&totalling);
  if (problem.zeroes_spare_rows) launchers.push_back(&zeroing);
  return launchers;
}

std::vector<runtime::KernelSource> kernel_sources(const Problem& problem, const Config& config) {
  std::vector<runtime::KernelSource> sources;
  for (const Launcher* launcher : launchers_of(problem, config))
    sources.push_back(launcher->source(problem, config));
  return sources;
}

}  // namespace tegula::ops
