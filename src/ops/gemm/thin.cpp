// The thin kernel's source and arguments.
#include "ops/gemm/head_start.hpp"
#include "ops/gemm/launches.hpp"
#include "ops/gemm/source.hpp"
#include "plan/thin/family.hpp"

namespace tegula::ops {
namespace {

namespace thin = plan::thin;

runtime::KernelSource source(const plan::Problem& problem, const plan::Config& /*config*/) {
  return gemm_source("Thin", thin::shape_of(problem).tile, "", problem);
}

RunSource source_of(const GlobalMatrix<const void>& matrix, const thin::Staged& staged,
                    const plan::Problem& problem) {
  constexpr uint32_t threads = kernels::ThinShape::threads;
  const DataType type = problem.input();
  const RunLayout layout = thin::layout_of(matrix, staged.box, size_of(type), staged.bytes);
  const auto [begin, end] = address_range(matrix, type, problem.batch);
  const bool is_by_rows = layout.run == RunKind::row;
  const uint32_t threads_per_run = std::min<uint32_t>(layout.pieces_per_run, threads);
  RunSource source = {
      .matrix = matrix,
      .begin = begin,
      .end = end,
      .layout = layout,
      .plain_begin = 0,
      .plain_end = 0,
      .run_stride = (is_by_rows ? matrix.row_stride : matrix.batch_stride) * size_of(type),
      .run_pitch = is_by_rows ? layout.row_pitch : layout.matrix_pitch,
      .threads_per_run = threads_per_run,
      .runs_per_pass = static_cast<int>(threads / threads_per_run)};
  if (layout.run == RunKind::element || (is_by_rows && layout.matrix_pitch != 0)) return source;

  // 16-byte loads can leave the batch's memory only at an end that is not 16-byte aligned.
  const GlobalMatrix<const void> box = {
      matrix.data, staged.box.rows, staged.box.columns, matrix.row_stride, 1, matrix.batch_stride};
  const auto [low, high] = address_range(box, type, staged.box.matrices);
  const auto start = reinterpret_cast<uint64_t>(matrix.data);
  source.plain_begin = begin % vector_bytes == 0 ? 0 : begin + vector_bytes + (start - low);
  source.plain_end = end % vector_bytes == 0 ? UINT64_MAX : end - vector_bytes - (high - start);
  return source;
}

kernels::ThinOperand operand_of(const GlobalMatrix<const void>& matrix, const thin::Staged& staged,
                                const thin::Block& block, const plan::Problem& problem) {
  const int element = size_of(problem.input());
  const RunSource source = source_of(matrix, staged, problem);
  const bool is_k_major = staged.is_k_major;
  const int turn =
      staged.k_pitch(source.layout, element) * static_cast<int>(block.threads.slices.count);
  return {.source = source,
          .is_k_major = is_k_major,
          .batch_stride = matrix.batch_stride * element,
          .line_stride = (is_k_major ? matrix.row_stride : matrix.column_stride) * element,
          .step_stride =
              (is_k_major ? matrix.column_stride : matrix.row_stride) * element * block.depth,
          .line_pitch = staged.line_pitch(source.layout, element),
          .k_pitch = staged.k_pitch(source.layout, element),
          .turn_offsets = {turn, 2 * turn, 3 * turn, 4 * turn}};
}

bool is_flat(const GlobalMatrix<void>& d, MatrixBox tile) {
  const bool rows_follow = tile.columns == d.columns && d.row_stride == d.columns;
  const bool matrices_follow = tile.rows == d.rows && tile.columns == d.columns &&
                               d.batch_stride == int64_t{d.rows} * d.columns;
  return d.column_stride == 1 && (tile.rows == 1 || rows_follow) &&
         (tile.matrices == 1 || matrices_follow);
}

void enqueue(const runtime::Kernel& kernel, Call& call) {
  const Product& product = call.product;
  const plan::Problem& problem = product.problem;
  const thin::Block block(call.config, problem);
  const kernels::ThinParams params = {.a = operand_of(product.a, block.a, block, problem),
                                      .b = operand_of(product.b, block.b, block, problem),
                                      .output = product.output,
                                      .schedule = call.schedule,
                                      .threads = block.threads,
                                      .batch = problem.batch,
                                      .k = problem.k,
                                      .bundle = block.tile.matrices,
                                      .tile_m = static_cast<uint32_t>(block.tile.rows),
                                      .tile_n = static_cast<uint32_t>(block.tile.columns),
                                      .tile_k = block.depth,
                                      .partial_columns = call.config.tile_n,
                                      .partial_sums = call.config.tile_m * call.config.tile_n,
                                      .b_offset = block.a.bytes,
                                      .stage_bytes = block.a.bytes + block.b.bytes,
                                      .slice_bytes = block.slice_bytes,
                                      .is_flat = is_flat(product.output.d, block.tile),
                                      .head_start = head_start(call)};
  launch(kernel, call.main, params, call.fused());
}

constexpr Launcher thin_launcher = {source, enqueue};

}  // namespace
}  // namespace tegula::ops

const tegula::ops::Launcher& tegula::plan::thin::Options::launcher() { return ops::thin_launcher; }
