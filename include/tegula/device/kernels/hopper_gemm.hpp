// The GEMM for sm_90a. Blocks are persistent. In each, one thread feeds a ring of stages by TMA,
// and the consumer warpgroups multiply from it by wgmma and store the results.
#pragma once

#include <tegula/device/kernels/cluster_sums.hpp>
#include <tegula/device/kernels/hopper_load.hpp>
#include <tegula/device/kernels/hopper_store.hpp>
#include <tegula/device/kernels/partial_sums.hpp>
#include <tegula/device/pipeline/block_scales.hpp>
#include <tegula/device/pipeline/ring.hpp>

namespace tegula::kernels {

template <HopperShape Shape, class Epilogue>
class HopperGemm {
 public:
  static constexpr int threads = Shape.threads();
  static constexpr int blocks_per_sm = Shape.blocks_per_sm();

  TEGULA_DEVICE explicit HopperGemm(const HopperParams& params, const FusedParams* fused = nullptr)
      : params_(params),
        fused_(fused),
        place_(params.schedule.cluster, arch::rank_in_cluster()),
        shared_(arch::shared_memory()),
        ring_{shared_ + pipeline::Turns::bytes, params.stages} {}

  TEGULA_DEVICE void run() const {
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
      if (!is_grouped && warp == producer_warp + 1 && arch::elect_one()) prefetch();
    } else {
      if constexpr (Shape.trades_registers()) arch::grow_registers<Shape.consumer_registers()>();
      consume(warp / warps_per_consumer);
    }
  }

 private:
  using Accumulator = fragment::WarpgroupAccumulator<InputOf<Shape.tile>, Shape.accumulator_rows(),
                                                     Shape.accumulator_columns(), Shape.swapped,
                                                     SumsOf<Shape.tile>>;
  using Store = HopperStore<Shape, Epilogue>;
  static constexpr bool is_grouped = Shape.tile.grouping != Grouping::none;
  static constexpr int warps_per_consumer = warpgroup_threads / arch::warp_size;
  static constexpr int producer_warp = Shape.consumers * warps_per_consumer;
  static constexpr int threads_per_tile = Shape.consumers_per_tile() * warpgroup_threads;
  static constexpr int stage_bytes = Shape.tile.stage_bytes();
  static constexpr int a_bytes = Shape.tile.a().bytes();
  static constexpr int all_consumers_barrier = 1;
  static constexpr int first_staging_barrier = 2;
  using SplitSums = ClusterSums<Shape.shared_partial(), threads_per_tile, Epilogue>;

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

  // While the prior kernel ends.
  TEGULA_DEVICE void prefetch() const {
    if (pipeline::Job job; own_jobs().next(job))
      HopperLoad<Shape.tile>(params_, fused_, place_).prefetch(job);
  }

  TEGULA_DEVICE void produce() const {
    const HopperLoad<Shape.tile> loader(params_, fused_, place_);
    pipeline::RingWriter writer(ring_);
    auto jobs = own_jobs();
    if constexpr (is_grouped) arch::wait_for_prior_kernel();

    for (pipeline::Job job; jobs.next(job);) {
      TEGULA_NO_UNROLL
      for (int step = 0; step < job.steps; ++step) {
        const int stage = writer.acquire(params_.loaded_bytes);
        // Inside the loop, so that all the arithmetic is done before the wait.
        if (!is_grouped && step == 0) arch::wait_for_prior_kernel();
        loader.load(stage_address(stage), ring_.full(stage), job,
                    job.first_k + step * Shape.tile.k);
      }
    }
    // Now, and not at the start, so that the next kernel's prefetch fills the gap between the two.
    arch::allow_next_kernel();
    if (place_.shape.sharing_operands() > 1) writer.drain();
  }

  TEGULA_DEVICE void consume(int consumer) const {
    constexpr HopperShape shape = Shape;
    const Epilogue epilogue{params_.output, fused_};
    Store store(params_, epilogue, shared_ + shape.staging_offset(consumer),
                first_staging_barrier + consumer);
    pipeline::RingReader reader(ring_, place_.rank_at(0, 0, place_.k),
                                place_.shape.sharing_operands());
    pipeline::Turns turns(shared_, consumer & 1);
    const int first_row = Shape.ping_pong ? 0 : consumer * shape.accumulator_rows();
    auto jobs = own_jobs();
    arch::wait_for_prior_kernel();

    int owner = 0;
    for (pipeline::Job job; jobs.next(job); owner ^= 1) {
      const pipeline::TileOrigin& tile = job.tile;
      if (Shape.ping_pong && owner != consumer) {
        reader.skip(job.steps);
        continue;
      }
      Accumulator accumulator(first_row);
      multiply(accumulator, job, reader, turns, store);

      if (!is_grouped && jobs.is_streamed(job.work)) {
        store_partial<Shape.tile.n>(accumulator,
                                    jobs.partial_tile(job.work, tile_rows() * Shape.tile.n),
                                    tile.end_row - tile.row);
      } else if (!Shape.ping_pong && place_.shape.k > 1) {
        // Such a cluster has only this tile, so the ring is free once every consumer is done.
        arch::sync_named(all_consumers_barrier, threads_per_tile);
        SplitSums(stage_address(0), place_, tile, epilogue).add_and_store(accumulator);
        return;
      } else {
        store.store(accumulator, tile);
      }
    }
    store.finish();
  }

  // Works out the accumulator's first `Width` columns.
  template <int Width = Shape.accumulator_columns()>
  TEGULA_DEVICE void multiply(Accumulator& accumulator, const pipeline::Job& job,
                              pipeline::RingReader& reader, pipeline::Turns& turns,
                              Store& store) const {
    if constexpr (Width > Shape.least_width()) {
      constexpr int narrower = Width - Shape.width_step();
      if (job.tile.end_row - job.tile.row <= narrower)
        return multiply<narrower>(accumulator, job, reader, turns, store);
    }
    pipeline::BlockScales<Shape> scales(fused_, job, accumulator.first_row);
    if constexpr (Shape.tile.promotes) accumulator.clear();
    if constexpr (Shape.ping_pong) turns.wait();
    // A path around the loop would have the compiler define the sums, and serialise the wgmmas.
    int step = 0;
    TEGULA_NO_UNROLL
    do {
      scales.begin_step();
      const arch::SharedAddress stage = stage_address(reader.wait());
      const fragment::SharedOperand<Shape.tile.a()> a{stage};
      const fragment::SharedOperand<Shape.tile.b()> b{stage + a_bytes};
      if constexpr (Shape.tile.promotes) {
        accumulator.template multiply_promoting<Shape.tile.is_split>(
            a, b, scales, [&] { reader.release_last(); });
      } else {
        accumulator.template multiply<Width>(a, b, step > 0);
        arch::wgmma_wait<1>();
        reader.release_previous();
        if (step == detail::min(job.steps - 1, +Store::steps_to_leave)) store.flush();
      }
    } while (++step < job.steps);
    if constexpr (Shape.ping_pong) turns.pass();
    if constexpr (!Shape.tile.promotes) {
      accumulator.finish();
      reader.release_last();
    }
  }

  TEGULA_DEVICE pipeline::Jobs<Shape.tile> own_jobs() const {
    return {params_.schedule, place_, params_.output.d.rows, fused_, tile_rows()};
  }

  TEGULA_DEVICE int tile_rows() const { return Shape.flexible ? params_.tile_rows : Shape.tile.m; }

  TEGULA_DEVICE arch::SharedAddress stage_address(int stage) const {
    constexpr int ring_offset = Shape.ring_offset();
    return shared_ + ring_offset + stage * stage_bytes;
  }

  const HopperParams& params_;
  const FusedParams* fused_;
  pipeline::ClusterPosition place_;
  arch::SharedAddress shared_;
  pipeline::Ring ring_;
};

}  // namespace tegula::kernels
