// The GEMM for small and narrow products at any alignment. Each warp works alone: it loads the
// instruction's operands straight from global memory, and waits at no barrier unless it shares K.
// Its sums pass through shared memory only to leave in the order of D.
#pragma once

#include <tegula/device/kernels/gemm/epilogue.hpp>
#include <tegula/device/kernels/gemm/solo/sums.hpp>

namespace tegula::kernels {

template <SoloShape Shape, class Epilogue>
class SoloGemm {
 public:
  static constexpr int threads = SoloShape::most_warps * SoloShape::lanes;
  static constexpr int blocks_per_sm = Shape.blocks_per_sm();

  TEGULA_DEVICE SoloGemm(const SoloParams& params, const FusedParams* fused)
      : params_(params), epilogue_{params.output, fused} {}

  TEGULA_DEVICE void run() const {
    Scheduler scheduler(params_.schedule, ClusterPosition({}, 0));
    arch::allow_next_kernel();
    const TileIndex own = own_place();
    const Coordinate size = {static_cast<int>(params_.warps_m) * tile_m,
                             static_cast<int>(params_.warps_n) * tile_n};
    for (Work work; scheduler.next(work);) {
      const TileIndex index = params_.schedule.walk[work.tile];
      const TileIndex corner = {index.batch * params_.bundle, index.row * size.row,
                                index.column * size.column};
      const GlobalMatrix<void>& d = params_.output.d;
      const Coordinate room = {d.rows - corner.row - own.row,
                               d.columns - corner.column - own.column};
      const bool has_work =
          own.batch < params_.batch - corner.batch && room.row > 0 && room.column > 0;
      TileOrigin origin = {};
      if (has_work) {
        origin = {corner.batch + own.batch, corner.row + own.row, corner.column + own.column,
                  d.rows};
        stage(multiply(origin, work));
      }
      meet();
      if (has_work && scheduler.is_streamed(work)) {
        leave_at(scheduler.partial_tile<Sum>(work, size.row * size.column) + own.row * size.column +
                     own.column,
                 size.column, room);
      } else if (has_work) {
        store(origin, room);
      }
      meet();
    }
  }

 private:
  using Sums = SoloSums<Shape>;
  using Sum = typename Epilogue::Part;
  static constexpr int tile_m = Shape.tile.m;
  static constexpr int tile_n = Shape.tile.n;
  static constexpr int slices = Shape.slices;
  static constexpr int pitch = Shape.pitch();
  static constexpr int staged_bytes = Shape.staged_bytes();
  static constexpr int sum_bytes = sizeof(Sum);
  static constexpr int widest = vector_bytes / sum_bytes;
  // Of the neighbouring warps that share a part of D.
  static constexpr uint32_t team_threads = slices * SoloShape::lanes;

  TEGULA_DEVICE static uint32_t own_team() { return arch::thread_index() / team_threads; }

  TEGULA_DEVICE static int own_slice() {
    return static_cast<int>(arch::thread_index() % team_threads / SoloShape::lanes);
  }

  TEGULA_DEVICE static void meet() {
    if constexpr (slices > 1) return arch::sync_block();
    arch::sync_warp();
  }

  // Within a block's tile, in elements.
  TEGULA_DEVICE TileIndex own_place() const {
    const uint32_t line = params_.warps_n.divide(own_team());
    const uint32_t matrix = params_.warps_m.divide(line);
    return {static_cast<int>(matrix), static_cast<int>(line - matrix * params_.warps_m) * tile_m,
            static_cast<int>(own_team() - line * params_.warps_n) * tile_n};
  }

  TEGULA_DEVICE Sums multiply(const TileOrigin& origin, const Work& work) const {
    constexpr int step_depth = Shape.tile.k * slices;
    const int64_t first_k = int64_t{work.first_step} * step_depth + own_slice() * Shape.tile.k;
    typename Sums::A a(params_.a, origin.batch, origin.row, first_k);
    typename Sums::B b(params_.b, origin.batch, origin.column, first_k);
    const auto depth = static_cast<int>(
        detail::min<int64_t>(params_.a.columns - first_k,
                             int64_t{work.steps} * step_depth - own_slice() * Shape.tile.k));
    Sums sums;
    // As late as it can be, so that the addresses are worked out while that kernel still runs.
    arch::wait_for_prior_kernel();
    TEGULA_NO_UNROLL
    for (int left = depth; left > 0; left -= step_depth) {
      const auto of_a = a.next(left - a.own_k());
      const auto of_b = b.next(left - b.own_k());
      sums.multiply(of_a, of_b);
    }
    return sums;
  }

  TEGULA_DEVICE static arch::SharedAddress place_of(int slice, Coordinate at) {
    return arch::shared_memory() + (own_team() * slices + slice) * staged_bytes +
           (at.row * pitch + at.column) * sum_bytes;
  }

  TEGULA_DEVICE static void stage(const Sums& sums) {
    sums.for_each_run([&](Coordinate at, const auto& run) {
      arch::store_shared(place_of(own_slice(), at), run);
    });
  }

  // Calls visit(coordinate, `Width` totals of a row, their place in `matrix`) for what lies within
  // `room`. A thread keeps its columns, so that going down a row takes one addition.
  template <int Width, int Together, class T, class Visit>
  TEGULA_DEVICE static void for_each_total(Coordinate room, T* matrix, int64_t row_stride,
                                           int64_t column_stride, Visit visit) {
    using Totals = Vector<Sum, Width>;
    constexpr int across = Shape.lanes_across(Width);
    constexpr int turns = detail::ceil_div(tile_n, across * Width);
    constexpr int down = team_threads / across;
    // They stay within 16 rows, and so within the warp's part.
    constexpr int passes = detail::max(1, detail::min(Together / turns, 16 / down));
    const uint32_t thread = arch::thread_index() % team_threads;
    const Coordinate own = {static_cast<int>(thread / across),
                            static_cast<int>(thread % across * Width)};
    const int columns = detail::min(room.column, +tile_n) - own.column;
    const int rows = columns > 0 ? detail::min(room.row, +tile_m) : 0;
    const auto offset = [](int i) {
      return Coordinate{i / turns * down, i % turns * across * Width};
    };
    arch::SharedAddress source = place_of(0, own);
    T* target = matrix + own.row * row_stride + own.column * column_stride;
    TEGULA_NO_UNROLL
    for (int row = own.row; row < rows; row += passes * down) {
      Totals totals[passes * turns] = {};
      TEGULA_UNROLL
      for (int i = 0; i < passes * turns; ++i) {
        const auto [below, along] = offset(i);
        if (along == 0 || along < columns)
          totals[i] = totals_at<Width>(source + (below * pitch + along) * sum_bytes);
      }
      TEGULA_UNROLL
      for (int i = 0; i < passes * turns; ++i) {
        const auto [below, along] = offset(i);
        if (below < rows - row && (along == 0 || along < columns))
          visit(Coordinate{row + below, own.column + along}, totals[i],
                target + along * column_stride);
        if (i % turns == turns - 1) target += down * row_stride;
      }
      source += passes * down * pitch * sum_bytes;
    }
  }

  template <int Width>
  TEGULA_DEVICE static Vector<Sum, Width> totals_at(arch::SharedAddress first) {
    auto totals = arch::load_shared<Vector<Sum, Width>>(first);
    TEGULA_UNROLL
    for (int slice = 1; slice < slices; ++slice) {
      const auto part = arch::load_shared<Vector<Sum, Width>>(first + slice * staged_bytes);
      TEGULA_UNROLL
      for (int i = 0; i < Width; ++i) totals[i] += part[i];
    }
    return totals;
  }

  TEGULA_DEVICE static void leave_at(Sum* partial, int partial_pitch, Coordinate room) {
    using Run = Vector<Sum, widest>;
    for_each_total<widest, 2>(room, partial, partial_pitch, 1,
                              [](Coordinate /*at*/, const Run& totals, Sum* target) {
                                arch::store_global(reinterpret_cast<Run*>(target), totals);
                              });
  }

  TEGULA_DEVICE void store(const TileOrigin& origin, Coordinate room) const {
    using Output = typename Epilogue::Output;
    constexpr int width = Shape.d_is_aligned ? widest : 1;
    constexpr int together = !Epilogue::is_plain ? 1 : width > 1 ? 4 : 8;
    const GlobalMatrix<void>& d = params_.output.d;
    for_each_total<width, together>(
        room, d.address<Output>(origin.batch, origin.row, origin.column), d.row_stride,
        Shape.d_is_aligned ? 1 : d.column_stride,
        [&](Coordinate at, const Vector<Sum, width>& totals, Output* target) {
          if constexpr (Epilogue::is_plain) {
            epilogue_.template store_plain<true>(
                detail::bit_cast<Vector<typename Epilogue::Sum, width>>(totals), target);
          } else {
            epilogue_.store(totals, totals, origin, at);
          }
        });
  }

  const SoloParams& params_;
  Epilogue epilogue_;
};

}  // namespace tegula::kernels
