// How a block of the thin kernel lays out its threads and shared memory.
#include <algorithm>

#include "plan/thin/family.hpp"

namespace tegula::plan::thin {
namespace {

using detail::ceil_div;
using detail::round_up;

// Lines that lie a multiple of this apart would meet in a few banks.
constexpr int crowding_bytes = 2 * vector_bytes;

// Between runs of `bytes` that lie `stride` bytes apart in global memory. No vector may hold a part
// of two, unless they are also neighbours there.
int pitch_of(int bytes, int64_t stride, bool is_aligned) {
  const auto phase = static_cast<int>(stride & (vector_bytes - 1));
  const int least = is_aligned ? bytes : bytes + vector_bytes - 1;
  const int pitch = round_up(least - phase, vector_bytes) + phase;
  return pitch % crowding_bytes == 0 ? pitch + vector_bytes : pitch;
}

Staged staged(const Operand& operand, int lines, MatrixBox tile, int tile_lines, int depth,
              const Problem& problem) {
  const int element = size_of(problem.input());
  const bool is_k_major = major_of(operand) == Major::k;
  const Coordinate whole = is_k_major ? Coordinate{lines, problem.k} : Coordinate{problem.k, lines};
  const MatrixBox box = {operand.broadcast ? 1 : tile.matrices, is_k_major ? tile_lines : depth,
                         is_k_major ? depth : tile_lines};
  // The planner has no pointers. Assume packed strides, with the address 1 for any unaligned one.
  const int64_t pitch =
      operand.aligned ? round_up(int64_t{whole.column}, vector_bytes / element) : whole.column;
  const GlobalMatrix<const void> likely = {reinterpret_cast<const void*>(operand.aligned ? 0 : 1),
                                           whole.row,
                                           whole.column,
                                           pitch,
                                           operand.order == Order::strided ? 2 : 1,
                                           operand.broadcast ? 0 : pitch * whole.row};
  const RunLayout layout = layout_of(likely, box, element);
  // Room for rows that have any other pitch, unless that would cost much.
  const int apart =
      box.matrices * (box.rows * (box.columns * element + 3 * vector_bytes) + 3 * vector_bytes) +
      crowding_bytes;
  const int bytes =
      4 * apart <= 5 * layout.bytes || apart <= 1024 ? std::max(apart, layout.bytes) : layout.bytes;
  return {is_k_major, box, layout, round_up(bytes, vector_bytes)};
}

kernels::ThinThreads threads_of(MatrixBox tile, int depth, const Problem& problem) {
  constexpr int least_slice = 4;
  const kernels::GemmTile own = shape_of(problem).tile;
  const int rows = ceil_div(tile.rows, own.m);
  const int columns = ceil_div(tile.columns, own.n);
  const int for_tile = tile.matrices * rows * columns;
  const int slices =
      std::max(1, std::min(kernels::ThinShape::threads / for_tile, depth / least_slice));

  kernels::ThinThreads threads = {};
  uint32_t unit = 1;
  const auto next = [&](kernels::ThreadAxis& axis, uint32_t count) {
    axis = {unit, count};
    unit *= count;
  };
  // Neighbouring lanes read neighbours in the larger operand.
  const bool a_is_larger = tile.rows >= tile.columns;
  const bool is_along_k = major_of(a_is_larger ? problem.a : problem.b) == Major::k;
  if (is_along_k) next(threads.slices, slices);
  next(threads.columns, columns);
  next(threads.rows, rows);
  if (!is_along_k) next(threads.slices, slices);
  next(threads.matrices, tile.matrices);
  threads.active = static_cast<int>(unit);
  return threads;
}

}  // namespace

RunLayout layout_of(const GlobalMatrix<const void>& matrix, MatrixBox box, int element_bytes,
                    int bytes) {
  const int row_bytes = box.columns * element_bytes;
  const int64_t row_stride = matrix.row_stride * element_bytes;
  const int64_t batch_stride = matrix.batch_stride * element_bytes;
  if (batch_stride == 0) box.matrices = 1;
  // Whether every box, and every row of one, starts a vector.
  const bool is_aligned = (reinterpret_cast<uintptr_t>(matrix.data) | row_stride | batch_stride |
                           (box.columns < matrix.columns ? row_bytes : 0)) %
                              vector_bytes ==
                          0;
  const auto joins = [](int count, int64_t stride, int length) {
    return count == 1 || (stride == length && length % crowding_bytes != 0);
  };

  RunLayout layout = {RunKind::row, pitch_of(row_bytes, row_stride, is_aligned), 0, 0, 1, 1};
  int run_bytes = row_bytes;
  if (box.columns == matrix.columns && joins(box.rows, row_stride, row_bytes)) {
    layout.run = RunKind::matrix;
    layout.row_pitch = row_bytes;
    run_bytes *= box.rows;
  }
  const int matrix_bytes = (box.rows - 1) * layout.row_pitch + row_bytes;
  layout.matrix_pitch = pitch_of(matrix_bytes, batch_stride, is_aligned);
  if (layout.run == RunKind::matrix && box.rows == matrix.rows &&
      joins(box.matrices, batch_stride, matrix_bytes)) {
    layout.run = RunKind::box;
    layout.matrix_pitch = matrix_bytes;
    run_bytes *= box.matrices;
  }
  const int slack = is_aligned ? 0 : vector_bytes - 1;
  layout.bytes =
      round_up((box.matrices - 1) * layout.matrix_pitch + matrix_bytes + slack, vector_bytes);
  layout.pieces_per_run = ceil_div(run_bytes + slack, vector_bytes);

  if (matrix.column_stride != 1 || layout.bytes > bytes) {
    layout = {RunKind::element,
              row_bytes,
              box.rows * row_bytes,
              box.matrices * box.rows * row_bytes,
              static_cast<uint32_t>(box.columns),
              1};
  }
  if (layout.run <= RunKind::row) layout.runs_per_matrix = box.rows;
  if (box.matrices == 1) layout.matrix_pitch = 0;
  return layout;
}

Block::Block(const Config& config, const Problem& problem)
    : tile{std::min(config.family().bundle(config), problem.batch),
           std::min(config.tile_m, problem.m), std::min(config.tile_n, problem.n)},
      depth(std::min(config.tile_k, problem.k)),
      threads(threads_of(tile, depth, problem)),
      a(staged(problem.a, problem.m, tile, tile.rows, depth, problem)),
      b(staged(problem.b, problem.n, tile, tile.columns, depth, problem)),
      // An odd number of sums, which spreads the slices over the banks.
      slice_bytes((tile.matrices * tile.rows * tile.columns | 1) * sum_bytes(problem)),
      shared_bytes(std::max<int>((depth < problem.k ? 2 : 1) * (a.bytes + b.bytes),
                                 threads.slices.count * slice_bytes)) {}

}  // namespace tegula::plan::thin
