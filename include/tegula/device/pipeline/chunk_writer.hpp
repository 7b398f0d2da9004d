#pragma once

#include <tegula/device/fragment/warpgroup_accumulator.hpp>
#include <tegula/device/pipeline/sinks.hpp>

namespace tegula::pipeline {

// Puts a warpgroup's elements, which lie as wgmma leaves them, into a chunk.
template <class T, StagingLayout Layout>
struct ChunkWriter {
  using Chunk = StagedChunk<Layout>;
  static constexpr int chunk_columns = Layout.chunk_columns();

  // Of this thread's elements.
  TEGULA_DEVICE static int count_in(const Chunk& chunk) {
    return (Layout.transposed ? chunk.size.row : chunk.size.column) / 2;
  }

  TEGULA_DEVICE static constexpr Coordinate oriented(int row, int column) {
    return fragment::oriented<Layout.transposed>(row, column);
  }

  TEGULA_DEVICE static Coordinate in_chunk(int index) {
    const Coordinate own = fragment::accumulator_coordinate(arch::lane_index(), index);
    return oriented(fragment::warp_row() + own.row, own.column);
  }

  // Calls take(i, this thread's i-th element of the chunk).
  template <class Take>
  TEGULA_DEVICE static void read(const Chunk& chunk, Take take) {
    TEGULA_UNROLL
    for (int first = 0; first < chunk_columns / 2; first += run) {
      if (first >= count_in(chunk)) continue;
      Vector<T, run> values;
      if constexpr (sizeof(T) == 2) {
        values = detail::bit_cast<Vector<T, run>>(
            arch::load_matrices<Layout.transposed>(matrices_at(chunk, first)));
      } else {
        values = arch::load_shared<Vector<T, run>>(chunk.address(in_chunk(first)));
      }
      TEGULA_UNROLL
      for (int i = 0; i < run; ++i) {
        if (first + i < count_in(chunk)) take(first + i, values[i]);
      }
    }
  }

  // Sets this thread's i-th element of the chunk to value(i).
  template <class Value>
  TEGULA_DEVICE static void write(const Chunk& chunk, Value value) {
    if constexpr (sizeof(T) == 2) {
      write_pairs(chunk, [&](int i) { return arch::pack<T>(value(i), value(i + 1)); });
    } else {
      TEGULA_UNROLL
      for (int first = 0; first < chunk_columns / 2; first += run) {
        if (first >= count_in(chunk)) continue;
        Vector<T, run> values;
        TEGULA_UNROLL
        for (int i = 0; i < run; ++i) values[i] = T(value(first + i));
        arch::store_shared(chunk.address(in_chunk(first)), values);
      }
    }
  }

  // The same for two 16-bit elements at a time.
  template <class Pair>
  TEGULA_DEVICE static void write_pairs(const Chunk& chunk, Pair pair) {
    TEGULA_UNROLL
    for (int first = 0; first < chunk_columns / 2; first += 8) {
      if (first >= count_in(chunk)) continue;
      const arch::SharedAddress address = matrices_at(chunk, first);
      const auto of = [&](int i) { return pair(first + i); };
      if (first + 8 <= count_in(chunk)) {
        arch::store_matrices<Layout.transposed>(address,
                                                Vector<uint32_t, 4>{of(0), of(2), of(4), of(6)});
      } else {
        arch::store_matrices<Layout.transposed>(address, Vector<uint32_t, 2>{of(0), of(2)});
      }
    }
  }

 private:
  // The elements that a thread moves at once.
  static constexpr int run = sizeof(T) == 2 ? 8 : Layout.transposed ? 1 : 2;

  // A warp moves four 8x8 matrices at once, or its last two, and eight lanes give the rows of each.
  TEGULA_DEVICE static arch::SharedAddress matrices_at(const Chunk& chunk, int first) {
    const int lane = arch::lane_index();
    const bool four = first + 8 <= count_in(chunk);
    Coordinate at =
        oriented(fragment::warp_row() + (lane & 8), 2 * first + (four ? (lane >> 4) * 8 : 0));
    at.row += lane & 7;
    return chunk.address(at);
  }
};

}  // namespace tegula::pipeline
