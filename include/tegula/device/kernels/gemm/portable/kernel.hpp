// The GEMM for every GPU with tensor cores, and for any strides. All warps load and multiply; the
// loads run a few steps ahead.
#pragma once

#include <tegula/device/kernels/gemm/head_start.hpp>
#include <tegula/device/kernels/gemm/partial_sums.hpp>
#include <tegula/device/kernels/gemm/portable/load.hpp>
#include <tegula/device/kernels/gemm/portable/sums.hpp>
#include <tegula/device/kernels/gemm/staged_sums.hpp>

namespace tegula::kernels {

template <PortableShape Shape, class Epilogue>
class PortableGemm {
 public:
  static constexpr int threads = Shape.warps() * arch::warp_size;
  static constexpr int blocks_per_sm = Shape.blocks_per_sm;

  TEGULA_DEVICE explicit PortableGemm(const PortableParams& params,
                                      const FusedParams* fused = nullptr)
      : params_(params), fused_(fused) {}

  TEGULA_DEVICE void run() const {
    take_head_start_in_first_warp(params_.head_start);
    const pipeline::ClusterPosition alone({}, 0);
    const Epilogue epilogue{params_.output, fused_};
    Jobs<Shape.tile> jobs(params_.schedule, alone, params_.output.d.rows, fused_);
    arch::wait_for_prior_kernel();

    for (Job job; jobs.next(job);) {
      const Sums sums = multiply(job);
      if (can_stream && jobs.is_streamed(job.work)) {
        sums.leave_at(
            jobs.template partial_tile<SumsOf<Shape.tile>>(job.work, Shape.tile.m * Shape.tile.n),
            job.tile.end_row - job.tile.row);
      } else {
        store(sums, job.tile, epilogue);
      }
      // Unless the warp visibly reconverges, ptxas keeps the job in each thread's registers.
      arch::sync_warp();
    }
  }

 private:
  using Stage = PortableStage<Shape>;
  using Loader = PortableLoader<Shape>;
  using Sums = PortableSums<Shape>;
  static constexpr int steps_ahead = Shape.stages - 1;
  static constexpr bool can_stream = Shape.tile.grouping == Grouping::none;

  static constexpr StagedSumsLayout slab = {Sums::rows % 32 == 0 ? 32 : 16, Sums::columns};
  static constexpr bool can_stage =
      !arch::is_amd && Epilogue::is_plain && !Shape.is_tight() &&
      Shape.warps() * slab.sums() * int{sizeof(typename Epilogue::Sum)} <=
          Shape.stages * Stage::staged.stage_bytes();

  // A warp stalls while it queues its copies, so the other warp of its scheduler should be
  // multiplying then.
  TEGULA_DEVICE static int turn_to_copy() {
    constexpr int schedulers = 4;
    // With two stages, a late copy would not land in time.
    constexpr int turns = Shape.stages == 2 && Sums::turns > 2 ? Sums::turns / 2 : Sums::turns;
    const uint32_t warp = arch::warp_index();
    return static_cast<int>((warp + warp / schedulers * (turns / 2)) % turns);
  }

  TEGULA_DEVICE Sums multiply(const Job& job) const {
    Sums sums(fused_);
    const int own_turn = turn_to_copy();
    Loader loader(params_, fused_, job);
    TEGULA_NO_UNROLL
    for (int step = -steps_ahead; step < job.steps; ++step) {
      // After the barrier this step's stage is full, and the one before it is free to refill.
      arch::wait_for_copies<steps_ahead - 1>();
      arch::sync_block();
      const int next = step + steps_ahead;
      typename Loader::Copy copy;
      const auto start = [&] {
        if (!loader.is_whole(next) && next < job.steps) loader.start(copy, next);
      };
      // Beside cursors that is rare, so one copy of its code will do.
      if constexpr (Loader::keeps_cursors) start();
      const auto copy_in = [&](int turn) {
        if (turn != (step < 0 ? 0 : own_turn)) return;
        if constexpr (!Loader::keeps_cursors) return start();
        if (loader.is_whole(next)) loader.copy_whole(next);
      };
      if (step < 0 || !Sums::starts_first) copy_in(0);
      if (step >= 0) sums.multiply(Stage(step), job, step, params_.depth, copy_in);
      arch::commit_copies();
      copy.finish();
    }
    sums.finish();
    return sums;
  }

  TEGULA_DEVICE void store(const Sums& sums, const TileOrigin& tile,
                           const Epilogue& epilogue) const {
    const bool is_aligned = params_.output.d_is_aligned;
    const bool is_inside =
        Epilogue::is_plain && epilogue.is_inside(tile, {Shape.tile.m, Shape.tile.n});
    if constexpr (can_stage) {
      if (!is_inside || !is_aligned) return store_staged<false>(sums, tile, epilogue);
      // Four lanes hold eight neighbours, which fill a sector only if they are wide.
      if constexpr (sizeof(typename Epilogue::Output) < 4)
        return store_staged<true>(sums, tile, epilogue);
      store_inside<true>(sums, tile, epilogue);
    } else if (is_inside && is_aligned) {
      store_inside<true>(sums, tile, epilogue);
    } else if (is_inside) {
      store_inside<false>(sums, tile, epilogue);
    } else {
      sums.for_each_run([&](Coordinate at, const auto& run, const auto& gates) {
        epilogue.store(run, gates, tile, at);
      });
    }
  }

  template <bool Aligned>
  TEGULA_DEVICE void store_inside(const Sums& sums, const TileOrigin& tile,
                                  const Epilogue& epilogue) const {
    const GlobalMatrix<void>& d = params_.output.d;
    // Counted from the thread's first run, the columns are constants, which need no registers.
    Coordinate own = {};
    typename Epilogue::Output* first = nullptr;
    int index = 0;
    sums.for_each_run([&](Coordinate at, const auto& run, const auto& /*gates*/) {
      if (index++ == 0) {
        own = at;
        first = d.address<typename Epilogue::Output>(tile.batch, tile.row + at.row,
                                                     tile.column + at.column);
      }
      epilogue.template store_plain<Aligned>(
          run, first + (at.row - own.row) * d.row_stride + (at.column - own.column));
    });
  }

  // Through the stages, a slab of each warp's rows at a time.
  template <bool Aligned>
  TEGULA_DEVICE static void store_staged(const Sums& sums, const TileOrigin& tile,
                                         const Epilogue& epilogue) {
    using Staged = StagedSums<Epilogue, slab>;
    constexpr int own_sums = slab.rows * slab.columns / arch::warp_size;
    Coordinate corner = sums.origin();
    int count = 0;
    arch::sync_block();
    sums.for_each_run([&]<class Sum, int N>(Coordinate at, const Vector<Sum, N>& run,
                                            const auto& /*gates*/) {
      Staged::put({at.row - corner.row, at.column - corner.column}, run);
      count += N;
      if (count % own_sums != 0) return;
      const Coordinate room = {tile.end_row - tile.row - corner.row,
                               epilogue.params.d.columns - tile.column - corner.column};
      arch::sync_warp();
      if (room.row > 0 && room.column > 0) {
        Staged::template store<Aligned>(
            epilogue,
            {tile.batch, tile.row + corner.row, tile.column + corner.column, tile.end_row}, room);
      }
      arch::sync_warp();
      corner.row += slab.rows;
    });
  }

  const PortableParams& params_;
  const FusedParams* fused_;
};

}  // namespace tegula::kernels
