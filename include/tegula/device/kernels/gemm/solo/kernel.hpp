// The GEMM for small and narrow products at any alignment. Each warp works alone: it loads the
// instruction's operands straight from global memory, and waits at no barrier unless it shares K.
// Its sums pass through shared memory only to leave in the order of D.
#pragma once

#include <tegula/device/kernels/gemm/head_start.hpp>
#include <tegula/device/kernels/gemm/solo/sums.hpp>
#include <tegula/device/kernels/gemm/staged_sums.hpp>

namespace tegula::kernels {

template <SoloShape Shape, class Epilogue>
class SoloGemm {
 public:
  static constexpr int threads = SoloShape::most_warps * SoloShape::lanes;
  static constexpr int blocks_per_sm = Shape.blocks_per_sm();

  TEGULA_DEVICE SoloGemm(const SoloParams& params, const FusedParams* fused)
      : params_(params), epilogue_{params.output, fused} {}

  TEGULA_DEVICE void run() const {
    take_head_start_in_first_warp(params_.head_start);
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
        multiply(origin, work).for_each_run([](Coordinate at, const auto& run) {
          Staged::put(at, run);
        });
      }
      meet();
      if (has_work && scheduler.is_streamed(work)) {
        Staged::leave_at(
            scheduler.partial_tile<typename Epilogue::Part>(work, size.row * size.column) +
                own.row * size.column + own.column,
            size.column, room);
      } else if (has_work) {
        Staged::template store<Shape.d_is_aligned>(epilogue_, origin, room);
      }
      meet();
    }
  }

 private:
  using Sums = SoloSums<Shape>;
  static constexpr int tile_m = Shape.tile.m;
  static constexpr int tile_n = Shape.tile.n;
  static constexpr int slices = Shape.slices;
  using Staged = StagedSums<Epilogue, Shape.staging(), slices>;

  TEGULA_DEVICE static void meet() {
    if constexpr (slices > 1) return arch::sync_block();
    arch::sync_warp();
  }

  // Within a block's tile, in elements.
  TEGULA_DEVICE TileIndex own_place() const {
    const uint32_t line = params_.warps_n.divide(Staged::own_team());
    const uint32_t matrix = params_.warps_m.divide(line);
    return {static_cast<int>(matrix), static_cast<int>(line - matrix * params_.warps_m) * tile_m,
            static_cast<int>(Staged::own_team() - line * params_.warps_n) * tile_n};
  }

  TEGULA_DEVICE Sums multiply(const TileOrigin& origin, const Work& work) const {
    constexpr int step_depth = Shape.tile.k * slices;
    const int64_t first_k =
        int64_t{work.first_step} * step_depth + Staged::own_slice() * Shape.tile.k;
    typename Sums::A a(params_.a, origin.batch, origin.row, first_k);
    typename Sums::B b(params_.b, origin.batch, origin.column, first_k);
    const auto depth = static_cast<int>(detail::min<int64_t>(
        params_.a.columns - first_k,
        int64_t{work.steps} * step_depth - Staged::own_slice() * Shape.tile.k));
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

  const SoloParams& params_;
  Epilogue epilogue_;
};

}  // namespace tegula::kernels
