// Joins the sums of a streamed tile. Parts are added in a fixed order, so that results
// repeat bit for bit.
#pragma once

#include <tegula/device/core/data_type.hpp>
#include <tegula/device/fragment/shuffle.hpp>
#include <tegula/device/kernels/gemm/epilogue.hpp>
#include <tegula/device/kernels/gemm/jobs.hpp>

namespace tegula::kernels {

// Leaves a streamed tile's sums for fix_up(). Only the first `rows` rows lie inside D.
template <int TileN, class Accumulator, class Sum>
TEGULA_DEVICE void store_partial(const Accumulator& accumulator, Sum* partial, int rows) {
  accumulator.for_each_run([&]<class Run>(Coordinate at, const Run& sums) {
    // Counted in sums, the address would lose its alignment, and the store its width.
    constexpr int width = sizeof(Run) / sizeof(Sum);
    auto* const target = reinterpret_cast<Run*>(partial) + at.row * (TileN / width) +
                         static_cast<int>(static_cast<uint32_t>(at.column) / width);
    if (at.row < rows) arch::store_global(target, sums);
  });
  // The stores above diverge. Unless the warp visibly reconverges, ptxas keeps the main loop's
  // addresses in each thread's registers, and not in the warp's uniform ones.
  arch::sync_warp();
}

template <class Sum>
TEGULA_DEVICE Vector<Sum, 4> load_quad(const Vector<Sum, 4>* quad) {
  if constexpr (sizeof(*quad) <= vector_bytes) {
    return arch::load_global(quad);
  } else {
    const auto* const halves = reinterpret_cast<const Vector<Sum, 2>*>(quad);
    const Vector<Sum, 2> low = arch::load_global(halves);
    const Vector<Sum, 2> high = arch::load_global(halves + 1);
    return {low[0], low[1], high[0], high[1]};
  }
}

// Adds up and stores one piece of a streamed tile: `Together` quads of sums for each thread.
template <int Together, class Epilogue>
TEGULA_DEVICE void fix_up_piece(const FixUpParams& params, const Epilogue& epilogue,
                                uint32_t piece) {
  using FourSums = Vector<typename Epilogue::Part, 4>;
  const Schedule& schedule = params.schedule;
  const uint32_t block_tile = params.pieces_per_tile.divide(piece);
  const uint32_t tile = schedule.cluster_size.divide(block_tile);
  const uint32_t rank = block_tile - tile * schedule.cluster_size;
  const GlobalMatrix<void>& d = params.output.d;
  const TileOrigin origin = origin_of(schedule.walk[schedule.whole_tiles + tile],
                                      {schedule.cluster, rank}, params.tile, d.rows);

  const uint32_t quads_per_row = params.quads_per_row;
  const int quads =
      detail::min(params.tile.row, d.rows - origin.row) * static_cast<int>(quads_per_row);
  // The lower blocks of a cluster may lie wholly outside D.
  if (quads <= 0) return;
  const uint32_t thread =
      (piece - block_tile * params.pieces_per_tile) * Together * fix_up_threads +
      arch::thread_index();
  const int sharers = Together == 1 ? +params.sharers : 1;
  const int first = Together == 1 ? params.sharers.divide(thread) : thread;
  const int turn = thread - first * sharers;
  // Sharers shuffle, which takes the whole warp.
  if (first >= quads && sharers == 1) return;
  Coordinate at[Together];
  TEGULA_UNROLL
  for (int i = 0; i < Together; ++i) {
    const uint32_t quad = detail::min(first + i * fix_up_threads, quads - 1);
    const uint32_t row = params.quads_per_row.divide(quad);
    at[i] = {static_cast<int>(row), static_cast<int>((quad - row * quads_per_row) * 4)};
  }

  // With a gate, a row of partial sums has B's quads and then the gate's.
  constexpr int halves = Epilogue::gated ? 2 : 1;
  constexpr int count = Together * halves;
  const int first_worker = params.streamed_steps.divide(tile * schedule.streamed_pitch);
  const int last_worker = params.streamed_steps.divide((tile + 1) * schedule.streamed_pitch - 1);
  const uint32_t quads_per_slot = params.tile.row * halves * quads_per_row;
  const uint32_t part_stride = schedule.cluster_size * quads_per_slot;
  const FourSums* first_parts[count];
  TEGULA_UNROLL
  for (int i = 0; i < count; ++i) {
    const uint32_t line = at[i / halves].row * halves + i % halves;
    first_parts[i] = reinterpret_cast<const FourSums*>(schedule.partials) +
                     (schedule.partial_slot(first_worker, tile, rank) * quads_per_slot +
                      line * quads_per_row + at[i / halves].column / 4U);
  }

  // Loads are slow to return, so those of several parts are issued before the first is used.
  constexpr int parts_at_once = (Together == 1 ? FixUpParams::parts_at_once : 4) / halves;
  const int parts = last_worker - first_worker + 1;
  FourSums sums[count] = {};
  TEGULA_NO_UNROLL
  for (int added = turn; added < parts + turn; added += parts_at_once * sharers) {
    // Inside the loop, so that the addresses are worked out while the GEMM still runs.
    arch::wait_for_prior_kernel();
    FourSums loaded[parts_at_once * count];
    TEGULA_UNROLL
    for (int i = 0; i < parts_at_once * count; ++i) {
      const int part = added + i / count * sharers;
      loaded[i] =
          part < parts ? load_quad(first_parts[i % count] + part * part_stride) : FourSums{};
    }
    TEGULA_UNROLL
    for (int i = 0; i < parts_at_once * count * 4; ++i)
      sums[i / 4 % count][i % 4] += loaded[i / 4][i % 4];
  }
  TEGULA_NO_UNROLL
  for (int distance = 1; distance < sharers; distance *= 2) {
    TEGULA_UNROLL
    for (int i = 0; i < count * 4; ++i)
      sums[i / 4][i % 4] += fragment::shuffled(sums[i / 4][i % 4], arch::lane_index() ^ distance);
  }
  TEGULA_UNROLL
  for (int i = 0; i < Together; ++i) {
    if (turn == 0 && first + i * fix_up_threads < quads && origin.column + at[i].column < d.columns)
      epilogue.store(sums[i * halves], sums[i * halves + halves - 1], origin, at[i]);
  }
}

// The kernel that follows a streamed GEMM. Being a kernel of its own, it makes no block wait for
// another, needs no counters, and spreads even one tile's sum over the whole device.
template <class Epilogue>
TEGULA_DEVICE void fix_up(const FixUpParams& params, const FusedParams* fused = nullptr) {
  const Epilogue epilogue{params.output, fused};
  arch::allow_next_kernel();
  TEGULA_NO_UNROLL
  for (uint32_t piece = arch::block_index(); piece < params.pieces; piece += arch::block_count()) {
    if (params.together == 1) {
      fix_up_piece<1>(params, epilogue, piece);
    } else {
      fix_up_piece<FixUpParams::most_together>(params, epilogue, piece);
    }
  }
}

}  // namespace tegula::kernels
