// Stores a tile that lies as wgmma leaves it. Each warpgroup writes a box at a time to shared
// memory, while TMA takes the box before it to the tensor.
#pragma once

#include <tegula/device/pipeline/sinks.hpp>
#include <tegula/device/tile/mma_tensors.hpp>
#include <tegula/device/tile/tile.hpp>

namespace tegula::tile::detail {

// Such a tile has whole boxes in each warpgroup.
template <class Source, class T = typename Source::element_type>
concept StorableByTma = Source::layout.summer == Summer::warpgroups&& moves_by_tma(type_of<T*>) &&
                        part_of(Source::shape_type::dims).columns * sizeof(T) >= swizzle_bytes;

// Writes this thread's share of a box, which is its registers from `first` on.
template <StagingLayout Staging, class T, int Count>
TEGULA_DEVICE void write_box(const pipeline::StagedChunk<Staging>& box, int warp_row,
                             const T (&registers)[Count], int first) {
  constexpr int per_thread = box_bytes / warpgroup_threads / sizeof(T);
  constexpr int run = sizeof(T) == 2 ? 8 : 2;
  const int lane = arch::lane_index();
  TEGULA_UNROLL
  for (int i = 0; i < per_thread; i += run) {
    const T* values = registers + first + i;
    if constexpr (sizeof(T) == 2) {
      const auto pair = [&](int j) {
        return bit_cast<uint16_t>(values[j]) | uint32_t{bit_cast<uint16_t>(values[j + 1])} << 16;
      };
      // Four 8 x 8 matrices, of which each lane addresses one row.
      arch::store_matrices<false>(box.address({warp_row + lane % 16, 2 * i + lane / 16 * 8}),
                                  Vector<uint32_t, 4>{pair(0), pair(2), pair(4), pair(6)});
    } else {
      const Coordinate at = fragment::accumulator_coordinate(lane, i);
      arch::store_shared(box.address({warp_row + at.row, at.column}),
                         Vector<T, 2>{values[0], values[1]});
    }
  }
}

template <class T, int Rank, StorableByTma Source>
TEGULA_DEVICE void store_by_tma(const mma_output<T, Rank>& output, const Source& source,
                                PerAxis index) {
  constexpr Dims dims = Source::shape_type::dims;
  constexpr Layout layout = Source::layout;
  constexpr int box_columns = swizzle_bytes / sizeof(T);
  constexpr int per_box = box_bytes / warpgroup_threads / sizeof(T);
  constexpr StagingLayout staging = {box_columns, sizeof(T), false};
  const auto values = held(source);
  if (!holds_tiles() || !is_first_holder<Source::layout>()) return;

  TmaFeed& feed = *output.connection.feed.by_tma;
  const int group = feed.warp() / warps_per_group;
  const int warp_row = feed.warp() % warps_per_group * Atom::m;
  const int barrier = first_warpgroup_barrier + group;
  const int group_element =
      spread<layout.threads>(block_rank() * tile_threads + group * warpgroup_threads);
  const pipeline::TmaSink<staging> sink{*output.connection.map,
                                        static_cast<uint64_t>(output.property())};
  // Every store starts with the same buffer, so the one before it must be over.
  sink.finish();
  TEGULA_UNROLL
  for (int first = 0; first < values.count; first += per_box) {
    const int element = group_element | spread<layout.registers>(first);
    const pipeline::StagedChunk<staging> box = {
        TmaFeed::staging(group, first / per_box % 2),
        {start_of<dims, batch_axis>(index) + coordinate<dims, batch_axis>(element),
         start_of<dims, row_axis>(index) + coordinate<dims, row_axis>(element),
         start_of<dims, column_axis>(index) + coordinate<dims, column_axis>(element)},
        {box_rows, box_columns}};
    sink.make_room();
    arch::sync_named(barrier, warpgroup_threads);
    write_box(box, warp_row, values.registers, first);
    sink.prepare();
    sink.finish();  // the other buffer must be free after the barrier
    arch::sync_named(barrier, warpgroup_threads);
    sink.send(box);
  }
}

}  // namespace tegula::tile::detail
