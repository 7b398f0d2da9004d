// Stores a tile that lies as wgmma leaves it. Each warpgroup writes a box at a time to shared
// memory, while TMA takes the box before it to the tensor.
#pragma once

#include <tegula/device/pipeline/staged_store.hpp>
#include <tegula/device/tile/mma_tensors.hpp>
#include <tegula/device/tile/tile.hpp>

namespace tegula::tile::detail {

// Such a tile has whole boxes in each warpgroup.
template <class Source, class T = typename Source::element_type>
concept StorableByTma = Source::layout.summer == Summer::warpgroups&& moves_by_tma(type_of<T*>) &&
                        part_of(Source::shape_type::dims).columns * sizeof(T) >= swizzle_bytes;

// Writes this thread's share of a box.
template <StagingLayout Staging, class T>
TEGULA_DEVICE void write_box(const pipeline::StagedChunk<Staging>& box, const T* values) {
  using Writer = pipeline::ChunkWriter<T, Staging>;
  if constexpr (sizeof(T) == 2) {
    Writer::template write_pairs<false>(box, [&](int i, T, T) {
      return bit_cast<uint16_t>(values[i]) | uint32_t{bit_cast<uint16_t>(values[i + 1])} << 16;
    });
  } else {
    Writer::template write<false>(box, [&](int i, T) { return values[i]; });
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
    write_box(box, values.registers + first);
    sink.prepare();
    sink.finish();  // the other buffer must be free after the barrier
    arch::sync_named(barrier, warpgroup_threads);
    sink.send(box);
  }
}

}  // namespace tegula::tile::detail
