#pragma once

#include <tegula/device/pipeline/chunk_writer.hpp>

namespace tegula::pipeline {

// The chunks of a warpgroup's sums, which are `Slabs` slabs of the layout's rows by its columns.
// `Writer` knows which thread has which.
template <StagingLayout Layout, int Slabs, class Writer>
struct ChunkWalk {
  using Chunk = StagedChunk<Layout>;
  static constexpr int columns = Layout.accumulator_columns;
  static constexpr int chunk_columns = Layout.chunk_columns();
  static constexpr int per_thread = Layout.chunk_rows * chunk_columns / warpgroup_threads;
  static constexpr int per_slab = detail::ceil_div(columns, chunk_columns);
  static constexpr int chunks = Slabs * per_slab;

  TEGULA_DEVICE static Chunk chunk_of(TileOrigin origin, int number, arch::SharedAddress buffer) {
    const int first = number % per_slab * chunk_columns;
    const Coordinate at =
        fragment::oriented<Layout.transposed>(number / per_slab * Layout.chunk_rows, first);
    const Coordinate size = fragment::oriented<Layout.transposed>(
        Layout.chunk_rows, detail::min(columns - first, +chunk_columns));
    const int row = origin.row + at.row;
    return {buffer,
            {origin.batch, row, origin.column + at.column, origin.end_row},
            size,
            detail::min(origin.end_row - row, size.row)};
  }

  // For this thread's i-th sum of a chunk: value(slab, index among its sums in that, place in D).
  template <class Value, class... Inputs>
  TEGULA_DEVICE static auto value_at(const Chunk& chunk, int number, int i, const Value& value,
                                     const Inputs&... inputs) {
    const Coordinate own = Writer::in_chunk(i);
    return value(number / per_slab, number % per_slab * per_thread + i,
                 Coordinate{chunk.origin.row + own.row, chunk.origin.column + own.column},
                 inputs...);
  }

  // Sets results[i] to work_out(i), and then shows each to `take` as value_at() would. No load can
  // pass a store, so in this order what the values load is loaded together, and once.
  template <class Result, class WorkOut, class Take>
  TEGULA_DEVICE static void work_out_all(const Chunk& chunk, int number, Result* results,
                                         const WorkOut& work_out, const Take& take) {
    TEGULA_UNROLL
    for (int i = 0; i < per_thread; ++i) {
      if (i < Writer::count_in(chunk)) results[i] = work_out(i);
    }
    TEGULA_UNROLL
    for (int i = 0; i < per_thread; ++i) {
      if (i < Writer::count_in(chunk)) value_at(chunk, number, i, take, results[i]);
    }
  }
};

}  // namespace tegula::pipeline
