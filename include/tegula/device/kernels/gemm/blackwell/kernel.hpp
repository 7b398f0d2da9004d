// The GEMM for sm_100a and sm_103a. Blocks are persistent, and have three roles joined by two
// rings:
//
//   one thread       stages in        one thread      two accumulators     one warpgroup
//   loads by TMA --> shared memory --> multiplies --> in tensor memory --> finishes and stores
//
// The multiplying thread waits for none of its instructions. It commits them to the barrier of the
// role that needs their end: the stage's "empty", or the accumulator's "full". In a pair, only the
// first block has that thread, and its commits reach both blocks.
#pragma once

#include <tegula/device/kernels/gemm/blackwell/load.hpp>
#include <tegula/device/kernels/gemm/blackwell/store.hpp>
#include <tegula/device/kernels/gemm/epilogue.hpp>
#include <tegula/device/pipeline/roles.hpp>
#include <tegula/device/pipeline/tensor_memory.hpp>

namespace tegula::kernels {

template <BlackwellShape Shape, class Epilogue>
class BlackwellGemm {
 public:
  static constexpr int threads = Shape.threads;
  static constexpr int blocks_per_sm = 1;

  TEGULA_DEVICE explicit BlackwellGemm(const BlackwellParams& params,
                                       const FusedParams* fused = nullptr)
      : params_(params),
        fused_(fused),
        place_({.m = Shape.blocks}, arch::rank_in_cluster()),
        shared_(arch::shared_memory()),
        accumulators_{shared_ + accumulator_barriers, Shape.accumulators},
        stages_{shared_ + stage_barriers, params.stages} {}

  TEGULA_DEVICE void run() const {
    const int warp = arch::warp_index();
    if (warp == loading_warp) {
      arch::prefetch_tensor_map(params_.a_map);
      arch::prefetch_tensor_map(params_.b_map);
    }
    stages_.initialize(1);
    accumulators_.initialize(Shape.blocks * storing_warps);
    pipeline::publish_barriers(Shape.blocks);
    // Before the allocation, since the prior kernel may still need tensor memory. The waits below
    // are bounded, so they must not include that kernel's time either.
    arch::wait_for_prior_kernel();

    const pipeline::TensorMemory<Shape.blocks, Shape.tensor_memory_columns()> memory(shared_);
    if (warp < storing_warps) {
      store(memory.start());
    } else if (warp == loading_warp) {
      if (arch::elect_one()) load();
    } else if (warp == multiplying_warp && place_.m == 0) {
      if (arch::elect_one()) multiply(memory.start());
    }
    memory.free();
  }

 private:
  using Accumulator = TensorAccumulatorOf<Shape>;
  static constexpr GemmTile staged = Shape.staged();
  static constexpr int storing_warps = warpgroup_threads / arch::warp_size;
  static constexpr int loading_warp = storing_warps;
  static constexpr int multiplying_warp = loading_warp + 1;
  static constexpr int staging_barrier = 1;
  // Offsets in shared memory, which starts with the address of the tensor memory.
  static constexpr int accumulator_barriers = pipeline::barrier_bytes;
  static constexpr int stage_barriers =
      accumulator_barriers + 2 * Shape.accumulators * pipeline::barrier_bytes;
  static constexpr int ring_offset = Shape.ring_offset();
  static constexpr int stage_bytes = staged.stage_bytes();
  static constexpr int a_bytes = staged.a().bytes();

  TEGULA_DEVICE void load() const {
    BlackwellLoad<Shape> loader(params_, fused_, stages_, shared_ + ring_offset, place_.m);
    auto jobs = own_jobs();
    for (Job job; jobs.next(job);) {
      TEGULA_NO_UNROLL
      for (int step = 0; step < job.steps; ++step)
        loader.load(job.tile, job.first_k + step * Shape.tile.k);
    }
    arch::allow_next_kernel();
    loader.finish();
  }

  TEGULA_DEVICE void multiply(arch::TensorAddress memory) const {
    pipeline::RingWriter accumulators(accumulators_);
    pipeline::RingPosition position;
    auto jobs = own_jobs();
    for (Job job; jobs.next(job);) {
      const int index = accumulators.wait_until_free();
      TEGULA_NO_UNROLL
      for (int step = 0; step < job.steps; ++step) {
        pipeline::wait_for_phase(stages_.full(position.stage), position.lap);
        arch::tcgen05_fence_after_sync();
        const arch::SharedAddress stage = shared_ + ring_offset + position.stage * stage_bytes;
        accumulator_at(memory, index)
            .multiply(fragment::SharedOperand<staged.a()>{stage},
                      fragment::SharedOperand<staged.b()>{stage + a_bytes}, step > 0);
        arch::tcgen05_commit<Shape.blocks>(stages_.empty(position.stage));
        position.advance(stages_.stages);
      }
      arch::tcgen05_commit<Shape.blocks>(accumulators_.full(index));
    }
  }

  TEGULA_DEVICE void store(arch::TensorAddress memory) const {
    BlackwellStore<Shape, Epilogue> output(params_, fused_, shared_ + Shape.barrier_bytes,
                                           staging_barrier);
    pipeline::RingReader accumulators(accumulators_, 0, 1);
    const auto release = [&] {
      arch::tcgen05_fence_before_sync();
      arch::sync_warp();
      accumulators.release_last();
    };
    auto jobs = own_jobs();
    for (Job job; jobs.next(job);) {
      const Accumulator accumulator = accumulator_at(memory, accumulators.wait());
      arch::tcgen05_fence_after_sync();
      if (Shape.tile.grouping == Grouping::none && jobs.is_streamed(job.work)) {
        auto* const partial = jobs.template partial_tile<typename Accumulator::Sum>(
            job.work, Shape.tile.m * Shape.tile.n);
        output.leave_at(accumulator, partial, job.tile.end_row - job.tile.row);
        release();
      } else {
        output.store(accumulator, job.tile, release);
      }
    }
    output.finish();
  }

  TEGULA_DEVICE static Accumulator accumulator_at(arch::TensorAddress memory, int index) {
    return {memory.moved(0, index * Shape.tile.n)};
  }

  TEGULA_DEVICE Jobs<Shape.tile> own_jobs() const {
    return {params_.schedule, place_, params_.output.d.rows, fused_};
  }

  const BlackwellParams& params_;
  const FusedParams* fused_;
  pipeline::ClusterPosition place_;
  arch::SharedAddress shared_;
  pipeline::Ring accumulators_;
  pipeline::Ring stages_;
};

}  // namespace tegula::kernels
