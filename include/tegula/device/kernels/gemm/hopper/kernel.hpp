// The GEMM for sm_90a. Blocks are persistent. In each, one thread feeds a ring of stages by TMA,
// and the consumer warpgroups multiply from it by wgmma and store the results.
#pragma once

#include <tegula/device/kernels/gemm/head_start.hpp>
#include <tegula/device/kernels/gemm/hopper/alternating_steps.hpp>
#include <tegula/device/kernels/gemm/hopper/cluster_sums.hpp>
#include <tegula/device/kernels/gemm/hopper/decoding_steps.hpp>
#include <tegula/device/kernels/gemm/hopper/load.hpp>
#include <tegula/device/kernels/gemm/hopper/promoting_steps.hpp>
#include <tegula/device/kernels/gemm/hopper/register_steps.hpp>
#include <tegula/device/kernels/gemm/hopper/store.hpp>
#include <tegula/device/kernels/gemm/partial_sums.hpp>
#include <tegula/device/pipeline/roles.hpp>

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
    if (warp == producer_warp + 2) take_head_start(params_.head_start);
    initialize_barriers();
    pipeline::take_role<registers>(
        warp, producer_warp,
        [&]() TEGULA_INLINE_LAMBDA {
          if (warp == producer_warp && arch::elect_one()) produce();
          if (!is_grouped && warp == producer_warp + 1 && arch::elect_one()) prefetch();
        },
        [&]() TEGULA_INLINE_LAMBDA { consume(warp / warps_per_consumer); });
  }

 private:
  static constexpr pipeline::RoleRegisters registers = {
      Shape.trades_registers() ? Shape.producer_registers() : 0,
      Shape.trades_registers() ? Shape.consumer_registers() : 0};
  using Accumulator = AccumulatorOf<Shape>;
  using Store = HopperStore<Shape, Epilogue>;
  static constexpr bool is_grouped = Shape.tile.grouping != Grouping::none;
  static constexpr int warps_per_consumer = warpgroup_threads / arch::warp_size;
  static constexpr int producer_warp = Shape.consumers * warps_per_consumer;
  static constexpr int threads_per_tile = Shape.consumers_per_tile() * warpgroup_threads;
  static constexpr int stage_bytes = Shape.tile.stage_bytes();
  static constexpr int a_bytes = Shape.tile.a().bytes();
  static constexpr int first_staging_barrier = HopperShape::all_consumers_barrier + 1;
  using SplitSums = ClusterSums<Shape.shared_partial(), threads_per_tile, Epilogue>;

  TEGULA_DEVICE void initialize_barriers() const {
    ring_.initialize(place_.shape.sharing_operands() * threads_per_tile / arch::warp_size);
    if constexpr (Shape.ping_pong) pipeline::Turns::initialize(shared_);
    pipeline::publish_barriers(place_.shape.sharing_operands());
  }

  // While the prior kernel ends.
  TEGULA_DEVICE void prefetch() const {
    if (Job job; own_jobs().next(job))
      HopperLoad<Shape.tile>(params_, fused_, place_).prefetch(job);
  }

  TEGULA_DEVICE void produce() const {
    const HopperLoad<Shape.tile> loader(params_, fused_, place_);
    pipeline::RingWriter writer(ring_);
    auto jobs = own_jobs();
    if constexpr (is_grouped) arch::wait_for_prior_kernel();

    for (Job job; jobs.next(job);) {
      TEGULA_NO_UNROLL
      for (int step = 0; step < job.steps; ++step) {
        const int stage = writer.acquire(params_.loaded_bytes);
        // The wait for the prior kernel (PDL) comes as late as it can, so that the addresses of
        // the first load are worked out while that kernel still runs.
        if (!is_grouped && step == 0) arch::wait_for_prior_kernel();
        loader.load(stage_address(stage), ring_.full(stage), job,
                    job.first_k + step * Shape.tile.k);
      }
    }
    // After the last load and not at the start: the next kernel's prefetch then keeps memory busy
    // while this one stores, and does not compete with its loads.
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
    const int first_row = consumer * shape.consumer_stride();
    auto jobs = own_jobs();
    arch::wait_for_prior_kernel();

    int owner = 0;
    for (Job job; jobs.next(job); owner ^= 1) {
      const TileOrigin& tile = job.tile;
      if (Shape.ping_pong && owner != consumer) {
        reader.skip(job.steps);
        continue;
      }
      const bool is_streamed = !is_grouped && jobs.is_streamed(job.work);
      const bool is_split = !Shape.ping_pong && place_.shape.k > 1;
      if (!is_streamed && !is_split) store.expect(tile, first_row);
      Accumulator accumulator(first_row);
      multiply(accumulator, job, reader, turns, store);

      if (is_streamed) {
        store_partial<Shape.tile.n>(
            accumulator,
            jobs.template partial_tile<SumsOf<Shape.tile>>(job.work, tile_rows() * Shape.tile.n),
            tile.end_row - tile.row);
      } else if (is_split) {
        // Such a cluster has only this tile, so the ring is free once every consumer is done.
        arch::sync_named(HopperShape::all_consumers_barrier, threads_per_tile);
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
  TEGULA_DEVICE void multiply(Accumulator& accumulator, const Job& job,
                              pipeline::RingReader& reader, pipeline::Turns& turns,
                              Store& store) const {
    if constexpr (Width > Shape.least_width()) {
      constexpr int narrower = Width - Shape.width_step();
      if (job.tile.end_row - job.tile.row <= narrower)
        return multiply<narrower>(accumulator, job, reader, turns, store);
    }
    Steps<Shape> steps(accumulator, reader, fused_, job);
    if constexpr (Shape.ping_pong) turns.wait();
    // do-while, since if the loop could be skipped, ptxas would zero the accumulator and serialise
    // the wgmmas (C7510).
    int step = 0;
    TEGULA_NO_UNROLL
    do {
      steps.begin_step();
      const arch::SharedAddress stage = stage_address(reader.wait());
      steps.template multiply<Width>(fragment::SharedOperand<Shape.tile.a()>{stage},
                                     fragment::SharedOperand<Shape.tile.b()>{stage + a_bytes},
                                     step <= 0);
      if (step == Store::step_to_flush(job.steps)) store.flush();
    } while (++step < job.steps);
    if constexpr (Shape.ping_pong) turns.pass();
    steps.finish();
  }

  TEGULA_DEVICE Jobs<Shape.tile> own_jobs() const {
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
