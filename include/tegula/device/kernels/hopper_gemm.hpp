// The GEMM for sm_90a. Blocks are persistent. In each, one thread feeds a ring of stages by TMA,
// and the consumer warpgroups multiply from it by wgmma and store the results.
#pragma once

#include <tegula/device/core/gemm_shape.hpp>
#include <tegula/device/kernels/epilogue.hpp>
#include <tegula/device/kernels/partial_sums.hpp>
#include <tegula/device/pipeline/ring.hpp>
#include <tegula/device/pipeline/staged_store.hpp>
#include <tegula/device/pipeline/tma_loader.hpp>

namespace tegula::kernels {

template <HopperShape Shape, class Epilogue>
class HopperGemm {
 public:
  static constexpr int threads = Shape.threads();
  static constexpr int blocks_per_sm = Shape.blocks_per_sm();

  TEGULA_DEVICE explicit HopperGemm(const HopperParams& params)
      : params_(params),
        place_(params.schedule.cluster, arch::rank_in_cluster()),
        shared_(arch::shared_memory()),
        ring_{shared_ + pipeline::Turns::bytes, params.stages} {}

  TEGULA_DEVICE void run(const EpilogueParams* extra = nullptr) const {
    if (params_.early_launch) arch::allow_next_kernel();
    const uint32_t warp = arch::warp_index();
    if (warp == producer_warp) {
      arch::prefetch_tensor_map(params_.a_map);
      arch::prefetch_tensor_map(params_.b_map);
    }
    initialize_barriers();
    if (warp >= producer_warp) {
      if constexpr (Shape.trades_registers()) arch::shrink_registers<Shape.producer_registers()>();
      if (warp == producer_warp && arch::elect_one()) produce();
      if (warp == producer_warp + 1 && arch::elect_one()) prefetch();
    } else {
      if constexpr (Shape.trades_registers()) arch::grow_registers<Shape.consumer_registers()>();
      consume(warp / warps_per_consumer, extra);
    }
  }

 private:
  using Output = typename Epilogue::Output;
  using Accumulator = fragment::WarpgroupAccumulator<InputOf<Shape.tile>, Shape.accumulator_rows(),
                                                     Shape.accumulator_columns(), Shape.swapped>;
  static constexpr int warps_per_consumer = warpgroup_threads / arch::warp_size;
  static constexpr int producer_warp = Shape.consumers * warps_per_consumer;
  static constexpr int threads_per_tile = Shape.consumers_per_tile() * warpgroup_threads;
  static constexpr int stage_bytes = Shape.tile.stage_bytes();
  static constexpr int a_bytes = Shape.tile.a().bytes();
  static constexpr int all_consumers_barrier = 1;
  static constexpr int first_staging_barrier = 2;

  TEGULA_DEVICE void initialize_barriers() const {
    ring_.initialize(place_.shape.sharing_operands() * threads_per_tile / arch::warp_size);
    if constexpr (Shape.ping_pong) pipeline::Turns::initialize(shared_);
    arch::fence_barrier_init();
    if (place_.shape.sharing_operands() > 1) {
      arch::arrive_cluster_relaxed();
      arch::wait_cluster();
    } else {
      arch::sync_block();
    }
  }

  TEGULA_DEVICE auto loader_of_a() const {
    return pipeline::TmaLoader<Shape.tile.a()>(params_.a_map, params_.a.policy,
                                               place_.sharers_of_a());
  }

  TEGULA_DEVICE auto loader_of_b() const {
    return pipeline::TmaLoader<Shape.tile.b()>(params_.b_map, params_.b.policy,
                                               place_.sharers_of_b());
  }

  // Brings the first steps into L2, while the prior kernel ends. The clusters that need the same
  // ones take turns.
  TEGULA_DEVICE void prefetch() const {
    pipeline::Work work;
    if (!pipeline::Scheduler(params_.schedule, place_).next(work)) return;
    const pipeline::TileOrigin tile = origin_of(work);
    const auto fetch = [&](const auto& loader, const TmaOperandParams& operand, int line,
                           uint32_t turn) {
      const int steps = detail::min(work.steps, operand.prefetch_steps);
      const detail::Divisor& turns = operand.prefetch_turns;
      TEGULA_NO_UNROLL
      for (int step = turn - turns.divide(turn) * turns; step < steps; step += turns) {
        loader.prefetch(tile.batch * operand.batch_step, line,
                        (work.first_step + step) * Shape.tile.k);
      }
    };
    const TileIndex index = params_.schedule.walk[work.tile];
    fetch(loader_of_a(), params_.a, tile.row, index.column);
    fetch(loader_of_b(), params_.b, tile.column, index.row);
  }

  TEGULA_DEVICE void produce() const {
    const auto a = loader_of_a();
    const auto b = loader_of_b();
    pipeline::RingWriter writer(ring_);
    pipeline::Scheduler scheduler(params_.schedule, place_);

    for (pipeline::Work work; scheduler.next(work);) {
      const pipeline::TileOrigin tile = origin_of(work);
      const int a_batch = tile.batch * params_.a.batch_step;
      const int b_batch = tile.batch * params_.b.batch_step;

      TEGULA_NO_UNROLL
      for (int step = 0; step < work.steps; ++step) {
        const int stage = writer.acquire(params_.loaded_bytes);
        const int k = (work.first_step + step) * Shape.tile.k;
        // Inside the loop, so that all the arithmetic is done before the wait.
        if (step == 0) arch::wait_for_prior_kernel();
        a.load(stage_address(stage), ring_.full(stage), a_batch, tile.row, k);
        b.load(stage_address(stage) + a_bytes, ring_.full(stage), b_batch, tile.column, k);
      }
    }
    // Now, and not at the start, so that the next kernel's prefetch fills the gap between the two.
    arch::allow_next_kernel();
    if (place_.shape.sharing_operands() > 1) writer.drain();
  }

  TEGULA_DEVICE void consume(int consumer, const EpilogueParams* extra) const {
    const Epilogue epilogue{params_.output, extra};
    auto staged = staged_store(consumer);
    pipeline::RingReader reader(ring_, place_.rank_at(0, 0, place_.k),
                                place_.shape.sharing_operands());
    pipeline::Turns turns(shared_, consumer & 1);
    pipeline::Scheduler scheduler(params_.schedule, place_);
    arch::wait_for_prior_kernel();

    int owner = 0;
    for (pipeline::Work work; scheduler.next(work); owner ^= 1) {
      if (Shape.ping_pong && owner != consumer) {
        reader.skip(work.steps);
        continue;
      }
      const pipeline::TileOrigin tile = origin_of(work);
      constexpr int rows = Shape.accumulator_rows();
      Accumulator accumulator(Shape.ping_pong ? 0 : consumer * rows);
      if constexpr (Shape.tile.promotes) accumulator.clear();

      if constexpr (Shape.ping_pong) turns.wait();
      TEGULA_NO_UNROLL
      for (int step = 0; step < work.steps; ++step) {
        const arch::SharedAddress stage = stage_address(reader.wait());
        const fragment::SharedOperand<Shape.tile.a()> a{stage};
        const fragment::SharedOperand<Shape.tile.b()> b{stage + a_bytes};
        if constexpr (Shape.tile.promotes) {
          accumulator.multiply_promoting(a, b);
          reader.release_last();
        } else {
          accumulator.multiply(a, b, step > 0);
          arch::wgmma_wait<1>();
          reader.release_previous();
        }
      }
      if constexpr (Shape.ping_pong) turns.pass();
      if constexpr (!Shape.tile.promotes) {
        accumulator.finish();
        reader.release_last();
      }

      if (scheduler.is_streamed(work)) {
        store_partial<Shape.tile.n>(accumulator,
                                    scheduler.partial_tile(work, Shape.tile.m * Shape.tile.n),
                                    params_.output.d.rows - tile.row);
      } else if (!Shape.ping_pong && place_.shape.k > 1) {
        // Such a cluster has only this tile, so the ring is free once every consumer is done.
        arch::sync_named(all_consumers_barrier, threads_per_tile);
        reduce_in_cluster<Shape.shared_partial(), threads_per_tile>(accumulator, stage_address(0),
                                                                    place_, tile, epilogue);
      } else {
        epilogue.store_tile(staged, accumulator, tile);
      }
    }
    staged.finish();
  }

  TEGULA_DEVICE auto staged_store(int consumer) const {
    constexpr HopperShape shape = Shape;
    constexpr StagingLayout layout = shape.staging();
    const auto with = [&]<class Sink>(Sink sink) {
      return pipeline::StagedStore<Output, layout, Sink>(
          sink, shared_ + shape.staging_offset(consumer), first_staging_barrier + consumer);
    };
    if constexpr (Shape.tma_store) {
      if (arch::thread_index() == 0) arch::prefetch_tensor_map(params_.d_map);
      return with(pipeline::TmaSink<layout>{params_.d_map, params_.d_policy});
    } else {
      return with(pipeline::PlainSink<Output, layout>{params_.output.d});
    }
  }

  TEGULA_DEVICE pipeline::TileOrigin origin_of(const pipeline::Work& work) const {
    return pipeline::origin_of(params_.schedule, work.tile, place_, Shape.tile.m, Shape.tile.n);
  }

  TEGULA_DEVICE arch::SharedAddress stage_address(int stage) const {
    constexpr int ring_offset = Shape.ring_offset();
    return shared_ + ring_offset + stage * stage_bytes;
  }

  const HopperParams& params_;
  pipeline::ClusterPosition place_;
  arch::SharedAddress shared_;
  pipeline::Ring ring_;
};

}  // namespace tegula::kernels
