#pragma once

#include <tegula/device/pipeline/sinks.hpp>

namespace tegula::pipeline {

// StagedStore's writer for a warpgroup in which each thread has one whole row of a chunk, as tensor
// memory gives them. The swizzle spreads the rows' vectors over the banks.
template <class T, StagingLayout Layout>
struct RowWriter {
  static_assert(Layout.chunk_rows == warpgroup_threads && !Layout.transposed);

  TEGULA_DEVICE static Coordinate in_chunk(int index) { return {thread_in_warpgroup(), index}; }

  TEGULA_DEVICE static int count_in(const StagedChunk<Layout>& chunk) { return chunk.size.column; }

  // Calls take(i, this thread's i-th element of the chunk).
  template <class Take>
  TEGULA_DEVICE static void read(const StagedChunk<Layout>& chunk, Take take) {
    constexpr int columns = Layout.chunk_columns();
    TEGULA_UNROLL
    for (int first = 0; first < columns; first += width) {
      const auto values = arch::load_shared<Vector<T, width>>(chunk.address(in_chunk(first)));
      TEGULA_UNROLL
      for (int i = 0; i < width; ++i) take(first + i, values[i]);
    }
  }

  // Sets this thread's i-th element of the chunk to value(i).
  template <class Value>
  TEGULA_DEVICE static void write(const StagedChunk<Layout>& chunk, Value value) {
    constexpr int columns = Layout.chunk_columns();
    TEGULA_UNROLL
    for (int first = 0; first < columns; first += width) {
      const arch::SharedAddress address = chunk.address(in_chunk(first));
      arch::store_shared(address, packed([&](int i) { return value(first + i); }));
    }
  }

 private:
  static constexpr int width = vector_bytes / sizeof(T);

  template <class Value>
  TEGULA_DEVICE static auto packed(Value value) {
    if constexpr (sizeof(T) == 2) {
      Vector<uint32_t, width / 2> pairs;
      TEGULA_UNROLL
      for (int i = 0; i < width; i += 2) pairs[i / 2] = arch::pack<T>(value(i), value(i + 1));
      return pairs;
    } else {
      Vector<T, width> values;
      TEGULA_UNROLL
      for (int i = 0; i < width; ++i) values[i] = T(value(i));
      return values;
    }
  }
};

}  // namespace tegula::pipeline
