// Joins the sums of a tile whose K was split. Parts are added in the order of K, so that results
// repeat bit for bit.
#pragma once

#include <tegula/device/core/data_type.hpp>
#include <tegula/device/core/shared_layout.hpp>
#include <tegula/device/kernels/epilogue.hpp>
#include <tegula/device/pipeline/scheduler.hpp>

namespace tegula::kernels {

using FourSums = Vector<float, 4>;

// load(0) + load(1) + ..., with `InFlight` loads issued before the first is needed.
template <int InFlight, class Load>
TEGULA_DEVICE FourSums add_parts(int parts, Load load) {
  FourSums total = {};
  TEGULA_NO_UNROLL
  for (int first = 0; first < parts; first += InFlight) {
    FourSums loaded[InFlight];
    TEGULA_UNROLL
    for (int i = 0; i < InFlight; ++i) loaded[i] = first + i < parts ? load(first + i) : FourSums{};
    TEGULA_UNROLL
    for (const FourSums& part : loaded) {
      TEGULA_UNROLL
      for (int i = 0; i < 4; ++i) total[i] += part[i];
    }
  }
  return total;
}

// Leaves a streamed tile's sums for fix_up(). Only the first `rows` rows lie inside D.
template <int TileN, class Accumulator>
TEGULA_DEVICE void store_partial(const Accumulator& accumulator, float* partial, int rows) {
  accumulator.for_each_run([&]<class Run>(Coordinate at, const Run& sums) {
    auto* const target = reinterpret_cast<Run*>(partial + at.row * TileN + at.column);
    if (at.row < rows) arch::store_global(target, sums);
  });
  // Tells the compiler that the warp is whole again, or the main loop loses its uniform registers.
  arch::sync_warp();
}

// The kernel that follows a streamed GEMM. Being a kernel of its own, it makes no block wait for
// another, needs no counters, and spreads even one tile's sum over the whole device.
template <class Epilogue>
TEGULA_DEVICE void fix_up(const FixUpParams& params) {
  const Schedule& schedule = params.schedule;
  const Epilogue epilogue{params.output};
  const uint32_t quads_per_row = params.tile_n / 4;
  const uint32_t quads_per_tile = params.tile_m * quads_per_row;
  const uint32_t cluster_size = schedule.cluster.size();
  const uint32_t quads =
      (schedule.order.count() - schedule.whole_tiles) * cluster_size * quads_per_tile;
  const auto* const partials = reinterpret_cast<const FourSums*>(schedule.partials);

  arch::allow_next_kernel();
  arch::wait_for_prior_kernel();
  for (uint32_t i = arch::block_index() * fix_up_threads + arch::thread_index(); i < quads;
       i += arch::block_count() * fix_up_threads) {
    const uint32_t quad = i % quads_per_tile;
    const uint32_t rank = i / quads_per_tile % cluster_size;
    const uint32_t tile = i / quads_per_tile / cluster_size;
    const pipeline::TileOrigin origin =
        pipeline::origin_of(schedule, schedule.whole_tiles + tile, {schedule.cluster, rank},
                            params.tile_m, params.tile_n);
    const int row = origin.row + quad / quads_per_row;
    const int column = origin.column + quad % quads_per_row * 4;
    if (row >= params.output.d.rows || column >= params.output.d.columns) continue;

    const int first_worker = tile * schedule.steps / schedule.streamed_steps;
    const int last_worker = ((tile + 1) * schedule.steps - 1) / schedule.streamed_steps;
    const FourSums sums = add_parts<8>(last_worker - first_worker + 1, [&](int part) {
      const uint32_t slot = schedule.partial_slot(first_worker + part, tile, rank);
      return arch::load_global(partials + (slot * quads_per_tile + quad));
    });
    epilogue.store(sums, origin.batch, row, column);
  }
}

// The blocks along a cluster's K hold sums for one tile. Each puts its own at `scratch` in shared
// memory, then adds up and stores a slice of the tile. `Threads` threads of each block take part.
template <PartialLayout Layout, int Threads, class Accumulator, class Epilogue>
TEGULA_DEVICE void reduce_in_cluster(const Accumulator& accumulator, arch::SharedAddress scratch,
                                     const pipeline::ClusterPosition& place,
                                     pipeline::TileOrigin tile, const Epilogue& epilogue) {
  const auto address = [&](int row, int column) -> arch::SharedAddress {
    return scratch + (row * Layout.pitch + column) * sizeof(float);
  };
  accumulator.for_each_run([&](Coordinate at, const auto& sums) {
    arch::store_shared(address(at.row, at.column), sums);
  });
  arch::arrive_cluster();
  arch::wait_cluster();

  constexpr uint32_t quads_per_row = Layout.columns / 4;
  const int quads =
      detail::min(+Layout.rows, epilogue.params.d.rows - tile.row) * int{quads_per_row};
  TEGULA_NO_UNROLL
  for (int quad = place.k * Threads + arch::thread_index(); quad < quads;
       quad += place.shape.k * Threads) {
    const int row = quad / quads_per_row;
    const int column = quad % quads_per_row * 4;
    const FourSums sums = add_parts<4>(place.shape.k, [&](int k) {
      return arch::load_cluster(
          arch::in_block(address(row, column), place.rank_at(place.m, place.n, k)));
    });
    epilogue.store(sums, tile.batch, tile.row + row, tile.column + column);
  }

  // No block may exit while another still reads its sums.
  arch::sync_warp();
  arch::arrive_cluster_relaxed();
  arch::wait_cluster();
}

}  // namespace tegula::kernels
