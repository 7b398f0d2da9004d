// The GEMM for products that memory bounds and that would leave most of a matrix instruction empty:
// matrix-vector, tall and narrow, a small result over a long K, and batches of small matrices.
//
// A block copies a box of A and of B as they lie in memory, and its threads sum a few elements each
// by plain multiply-adds. Threads that the tile has no elements for take slices of K. The sums meet
// in shared memory, in the order of the slices, and leave in the order of D.
#pragma once

#include <tegula/device/arch/hints.hpp>
#include <tegula/device/kernels/gemm/epilogue.hpp>
#include <tegula/device/kernels/gemm/head_start.hpp>
#include <tegula/device/kernels/gemm/thin/shape.hpp>
#include <tegula/device/pipeline/run_copy.hpp>

namespace tegula::kernels {

template <ThinShape Shape, class Epilogue>
class ThinGemm {
 public:
  static constexpr int threads = ThinShape::threads;
  static constexpr int blocks_per_sm = arch::is_amd ? 1 : Shape.blocks_per_sm();

  TEGULA_DEVICE ThinGemm(const ThinParams& params, const FusedParams* fused)
      : params_(params), epilogue_{params.output, fused} {}

  TEGULA_DEVICE void run() const {
    take_head_start_in_first_warp(params_.head_start);
    Scheduler scheduler(params_.schedule, ClusterPosition({}, 0));
    Own own = own_places();
    arch::allow_next_kernel();
    arch::wait_for_prior_kernel();
    for (Work work; scheduler.next(work);) {
      const Tile tile = tile_at(params_.schedule.walk[work.tile]);
      multiply(tile, work, own);
      arch::sync_block();
      if (scheduler.is_streamed(work)) {
        Sum* const partial = scheduler.partial_tile<Sum>(work, params_.partial_sums);
        for_each_total(tile, [&](int /*entry*/, Coordinate at, Sum total) {
          arch::store_global(partial + at.row * params_.partial_columns + at.column, total);
        });
      } else if (Epilogue::is_plain && params_.is_flat) {
        store_flat(tile);
      } else {
        for_each_total(tile, [&](int entry, Coordinate at, Sum total) {
          const TileIndex& origin = tile.origin;
          epilogue_.store_one(total, origin.batch + entry,
                              {origin.row + at.row, origin.column + at.column});
        });
      }
      arch::sync_block();
    }
  }

 private:
  using Input = Element<Shape.tile.input()>;
  using Sum = typename Epilogue::Part;
  static constexpr int rows = Shape.tile.m;
  static constexpr int columns = Shape.tile.n;

  struct Tile {
    TileIndex origin;  // in elements
    MatrixBox size;    // within D
  };

  struct Lines {
    Vector<uint32_t, rows> a;
    Vector<uint32_t, columns> b;
    // Within a stage. Keeping only these two, and not a copy of all, spares registers.
    uint32_t first_a = a[0];
    uint32_t first_b = b[0];

    TEGULA_DEVICE void move(uint32_t a_offset, uint32_t b_offset) {
      TEGULA_UNROLL
      for (uint32_t& line : a.values) line += a_offset;
      TEGULA_UNROLL
      for (uint32_t& line : b.values) line += b_offset;
    }

    TEGULA_DEVICE void start_at(uint32_t a_stage, uint32_t b_stage) {
      move(a_stage + first_a - a[0], b_stage + first_b - b[0]);
    }
  };

  // Where in shared memory this thread finds its first elements of A and B.
  struct Own {
    Lines lines;
    int slice;
  };

  // One operand's part of a tile, a step at a time.
  struct Side {
    const ThinOperand& operand;
    int matrices;
    int lines;
    uint64_t first;  // byte of the present step

    TEGULA_DEVICE Side(const ThinOperand& of, const Tile& tile, int line, int count, int step)
        : operand(of),
          matrices(tile.size.matrices),
          lines(count),
          first(reinterpret_cast<uint64_t>(of.source.matrix.data) +
                tile.origin.batch * of.batch_stride + line * of.line_stride +
                step * of.step_stride) {}

    // Returns where the step's first element lands, and moves on.
    TEGULA_DEVICE arch::SharedAddress load(int depth, arch::SharedAddress target) {
      const pipeline::RunCopy<sizeof(Input), threads> copy = {operand.source};
      copy.start(first,
                 {matrices, operand.is_k_major ? lines : depth, operand.is_k_major ? depth : lines},
                 target);
      target = copy.place_of(first, target);
      first += operand.step_stride;
      return target;
    }
  };

  struct Stage {
    arch::SharedAddress a;
    arch::SharedAddress b;
    int depth;
  };

  struct Sums {
    Sum of[rows][columns] = {};

    TEGULA_DEVICE void add(const Lines& at, int a_offset, int b_offset) {
      Sum right[columns];
      TEGULA_UNROLL
      for (int j = 0; j < columns; ++j) right[j] = load(at.b[j] + b_offset);
      TEGULA_UNROLL
      for (int i = 0; i < rows; ++i) {
        const Sum left = load(at.a[i] + a_offset);
        TEGULA_UNROLL
        for (int j = 0; j < columns; ++j) {
          if constexpr (detail::is_same<Sum, uint32_t>) {
            of[i][j] += left * right[j];
          } else {
            of[i][j] = arch::fma(left, right[j], of[i][j]);
          }
        }
      }
    }

    TEGULA_DEVICE static Sum load(arch::SharedAddress address) {
      const auto value = static_cast<typename Epilogue::Sum>(arch::load_shared<Input>(address));
      if constexpr (Shape.tile.is_tf32()) return arch::round_to_tf32(value);
      return value;
    }
  };

  TEGULA_DEVICE Tile tile_at(TileIndex index) const {
    const int tile_m = params_.tile_m;
    const int tile_n = params_.tile_n;
    const TileIndex at = {index.batch * params_.bundle, index.row * tile_m, index.column * tile_n};
    const GlobalMatrix<void>& d = params_.output.d;
    return {at,
            {detail::min(params_.bundle, params_.batch - at.batch),
             detail::min(tile_m, d.rows - at.row), detail::min(tile_n, d.columns - at.column)}};
  }

  // Lines past the tile's end repeat its last. Those past D's hold stale values, whose sums nobody
  // stores.
  template <int Count>
  TEGULA_DEVICE Vector<uint32_t, Count> lines_of(const ThinOperand& operand, const ThreadAxis& axis,
                                                 int lines) const {
    const ThinThreads& all = params_.threads;
    const uint32_t thread = arch::thread_index();
    const int start = all.matrices.of(thread) * operand.source.layout.matrix_pitch +
                      all.slices.of(thread) * operand.k_pitch;
    Vector<uint32_t, Count> offsets;
    TEGULA_UNROLL
    for (int i = 0; i < Count; ++i) {
      const int line = axis.of(thread) + i * static_cast<int>(axis.count);
      offsets[i] = start + detail::min(line, lines - 1) * operand.line_pitch;
    }
    return offsets;
  }

  TEGULA_DEVICE Own own_places() const {
    const ThinThreads& all = params_.threads;
    return {{lines_of<rows>(params_.a, all.rows, params_.tile_m),
             lines_of<columns>(params_.b, all.columns, params_.tile_n)},
            all.slices.of(arch::thread_index())};
  }

  // Leaves each slice's sums in shared memory.
  TEGULA_DEVICE void multiply(const Tile& tile, const Work& work, Own& own) const {
    Side a(params_.a, tile, tile.origin.row, tile.size.rows, work.first_step);
    Side b(params_.b, tile, tile.origin.column, tile.size.columns, work.first_step);
    Sums sums;
    Stage next = {};
    TEGULA_NO_UNROLL
    for (int step = 0; step <= work.steps; ++step) {
      const Stage present = next;
      if (step < work.steps) {
        const arch::SharedAddress start = arch::shared_memory() + (step & 1) * params_.stage_bytes;
        const int depth =
            detail::min(params_.tile_k, params_.k - (work.first_step + step) * params_.tile_k);
        next = {a.load(depth, start), b.load(depth, start + params_.b_offset), depth};
      }
      arch::commit_copies();
      if (step == 0) continue;
      arch::wait_for_copies<1>();
      arch::sync_block();
      if (arch::thread_index() < params_.threads.active) add_step(sums, own, present);
      arch::sync_block();
    }
    leave(sums);
  }

  TEGULA_DEVICE void leave(const Sums& sums) const {
    const ThinThreads& all = params_.threads;
    // Worked out before the main loop, these places would be spilled.
    const uint32_t thread = arch::pinned(arch::thread_index());
    const Coordinate first = {all.rows.of(thread), all.columns.of(thread)};
    const int line = all.matrices.of(thread) * params_.tile_m + first.row;
    const int tile_m = static_cast<int>(thread) < all.active ? +params_.tile_m : 0;
    const Coordinate room = {tile_m - first.row, static_cast<int>(params_.tile_n) - first.column};
    const arch::SharedAddress start = arch::shared_memory() +
                                      all.slices.of(thread) * params_.slice_bytes +
                                      (line * params_.tile_n + first.column) * sum_bytes;
    TEGULA_UNROLL
    for (int i = 0; i < rows * columns; ++i) {
      const int row = i / columns * all.rows.count;
      const int column = i % columns * all.columns.count;
      if (row < room.row && column < room.column) {
        arch::store_shared(start + (row * params_.tile_n + column) * sum_bytes,
                           sums.of[i / columns][i % columns]);
      }
    }
  }

  TEGULA_DEVICE void add_step(Sums& sums, Own& own, const Stage& stage) const {
    // Unrolling further would spill registers.
    constexpr int together = sizeof(Sums) > 64 ? 2 : ThinOperand::turns_together;
    const int slices = params_.threads.slices.count;
    const auto& a = params_.a.turn_offsets;
    const auto& b = params_.b.turn_offsets;
    Lines& lines = own.lines;
    lines.start_at(stage.a, stage.b);
    int left = stage.depth - own.slice;
    TEGULA_NO_UNROLL
    for (; left > (together - 1) * slices; left -= together * slices) {
      sums.add(lines, 0, 0);
      TEGULA_UNROLL
      for (int i = 0; i < together - 1; ++i) sums.add(lines, a[i], b[i]);
      lines.move(a[together - 1], b[together - 1]);
    }
    TEGULA_NO_UNROLL
    for (; left > 0; left -= slices) {
      sums.add(lines, 0, 0);
      lines.move(a[0], b[0]);
    }
  }

  // Calls visit(matrix of the bundle, coordinate, total). Neighbouring threads get neighbours in D.
  template <class Visit>
  TEGULA_DEVICE void for_each_total(const Tile& tile, Visit visit) const {
    const uint32_t count =
        ((tile.size.matrices - 1) * params_.tile_m + tile.size.rows) * params_.tile_n;
    TEGULA_NO_UNROLL
    for (uint32_t index = arch::thread_index(); index < count; index += threads) {
      const uint32_t line = params_.tile_n.divide(index);
      const uint32_t entry = params_.tile_m.divide(line);
      const Coordinate at = {static_cast<int>(line - entry * params_.tile_m),
                             static_cast<int>(index - line * params_.tile_n)};
      if (at.row >= tile.size.rows || at.column >= tile.size.columns) continue;
      visit(static_cast<int>(entry), at, total_at(index));
    }
  }

  // For a tile that is contiguous in D. It takes a fifth of for_each_total's instructions, which
  // matters when K is short.
  TEGULA_DEVICE void store_flat(const Tile& tile) const {
    using Output = typename Epilogue::Output;
    const TileIndex& origin = tile.origin;
    Output* const first = params_.output.d.address<Output>(origin.batch, origin.row, origin.column);
    const uint32_t count = tile.size.matrices * tile.size.rows * tile.size.columns;
    const auto finished = [&](Sum total) {
      return Output(
          epilogue_.finish(static_cast<typename Epilogue::Sum>(total), 0, {}, 0, {}).of[0]);
    };
    constexpr uint32_t width = vector_bytes / sum_bytes;
    using Outputs = Vector<Output, width>;
    const bool is_wide = params_.threads.slices.count == 1 &&
                         reinterpret_cast<uint64_t>(first) % sizeof(Outputs) == 0;
    const uint32_t vectors = is_wide ? count / width : 0;
    TEGULA_UNROLL_4
    for (uint32_t index = arch::thread_index(); index < vectors; index += threads) {
      const auto sums =
          arch::load_shared<Vector<Sum, width>>(arch::shared_memory() + index * vector_bytes);
      Outputs outputs;
      TEGULA_UNROLL
      for (uint32_t i = 0; i < width; ++i) outputs[i] = finished(sums[i]);
      arch::store_global(reinterpret_cast<Outputs*>(first) + index, outputs);
    }
    const auto store_rest = [&](auto total_of) {
      TEGULA_UNROLL_4
      for (uint32_t index = vectors * width + arch::thread_index(); index < count; index += threads)
        arch::store_global(first + index, finished(total_of(index)));
    };
    if (params_.threads.slices.count > 1)
      return store_rest([&](uint32_t index) { return total_at(index); });
    store_rest([](uint32_t index) {
      return arch::load_shared<Sum>(arch::shared_memory() + index * sum_bytes);
    });
  }

  TEGULA_DEVICE Sum total_at(uint32_t index) const {
    arch::SharedAddress address = arch::shared_memory() + index * sum_bytes;
    const auto next = [&] { return arch::load_shared<Sum>(address += params_.slice_bytes); };
    auto total = arch::load_shared<Sum>(address);
    int left = params_.threads.slices.count - 1;
    TEGULA_NO_UNROLL
    for (; left >= 4; left -= 4) {
      const Vector<Sum, 4> four = {next(), next(), next(), next()};
      total += (four[0] + four[1]) + (four[2] + four[3]);
    }
    TEGULA_NO_UNROLL
    for (; left > 0; --left) total += next();
    return total;
  }

  static constexpr uint32_t sum_bytes = sizeof(Sum);

  const ThinParams& params_;
  Epilogue epilogue_;
};

}  // namespace tegula::kernels
