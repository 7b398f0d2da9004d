// Takes a warpgroup's sums to global memory by way of shared memory, a chunk at a time.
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

  // Sets this thread's i-th element of the chunk to value(i, what was there if ReadsOld).
  template <bool ReadsOld, class Value>
  TEGULA_DEVICE static void write(const Chunk& chunk, Value value) {
    if constexpr (sizeof(T) == 2) {
      write_pairs<ReadsOld>(chunk, [&](int i, T first, T second) {
        return arch::pack<T>(value(i, first), value(i + 1, second));
      });
    } else {
      constexpr int run = Layout.transposed ? 1 : 2;
      TEGULA_UNROLL
      for (int first = 0; first < chunk_columns / 2; first += run) {
        if (first >= count_in(chunk)) continue;
        const arch::SharedAddress address = chunk.address(in_chunk(first));
        Vector<T, run> values = {};
        if constexpr (ReadsOld) values = arch::load_shared<Vector<T, run>>(address);
        TEGULA_UNROLL
        for (int i = 0; i < run; ++i) values[i] = T(value(first + i, values[i]));
        arch::store_shared(address, values);
      }
    }
  }

  // The same for two 16-bit elements at a time. A warp writes four 8x8 matrices at once, or its
  // last two, and eight lanes give the rows of each.
  template <bool ReadsOld, class Pair>
  TEGULA_DEVICE static void write_pairs(const Chunk& chunk, Pair pair) {
    const int lane = arch::lane_index();
    TEGULA_UNROLL
    for (int first = 0; first < chunk_columns / 2; first += 8) {
      if (first >= count_in(chunk)) continue;
      const bool four = first + 8 <= count_in(chunk);
      Coordinate at =
          oriented(fragment::warp_row() + (lane & 8), 2 * first + (four ? (lane >> 4) * 8 : 0));
      at.row += lane & 7;
      const arch::SharedAddress address = chunk.address(at);

      Vector<T, 8> old = {};
      if constexpr (ReadsOld) {
        old = detail::bit_cast<Vector<T, 8>>(arch::load_matrices<Layout.transposed>(address));
      }
      const auto of = [&](int i) { return pair(first + i, old[i], old[i + 1]); };
      if (four) {
        arch::store_matrices<Layout.transposed>(address,
                                                Vector<uint32_t, 4>{of(0), of(2), of(4), of(6)});
      } else {
        arch::store_matrices<Layout.transposed>(address, Vector<uint32_t, 2>{of(0), of(2)});
      }
    }
  }
};

// The warpgroup has `Slabs` slabs of the layout's rows by its columns, and its writer knows which
// thread has which. The last `Held` chunks wait in registers for flush(), by which time the others
// have left shared memory.
template <class T, StagingLayout Layout, int Slabs, int Held,
          template <class, StagingLayout> class WriterOf = ChunkWriter>
class StagedStore {
 public:
  // `staging` has Layout.bytes(), and `barrier` is a named barrier of this warpgroup's own.
  TEGULA_DEVICE StagedStore(arch::SharedAddress staging, int barrier)
      : staging_(staging), barrier_(barrier) {}

  // Stores value(slab, index among this thread's sums in it, element of C, place in D) for the
  // slabs that start at `origin`. With ReadsC, each chunk of `params.c` passes through the buffer
  // that the result then takes, so it is read in whole rows whatever the sums' layout.
  template <bool ReadsC, class Sink, class Output, class Value>
  TEGULA_DEVICE void store(const Sink& sink, TileOrigin origin, const Output& params,
                           const Value& value) {
    static_assert(Held == 0 || (sizeof(T) == 2 && !ReadsC));
    TEGULA_UNROLL
    for (int number = 0; number < chunks; ++number) {
      const Chunk chunk = chunk_of(origin, number);
      const auto element = [&](int i, T c) {
        const Coordinate own = Writer::in_chunk(i);
        return value(number / chunks_per_slab, number % chunks_per_slab * per_thread + i, c,
                     Coordinate{chunk.origin.row + own.row, chunk.origin.column + own.column});
      };
      if (number < chunks - Held) {
        send(sink, chunk, [&] {
          if constexpr (ReadsC) fetch(chunk, params.c, params.c_is_aligned);
          Writer::template write<ReadsC>(chunk, element);
        });
      } else if constexpr (Held > 0) {
        TEGULA_UNROLL
        for (int i = 0; i < chunk_columns / 2; i += 2) {
          if (i < Writer::count_in(chunk))
            held_[number - (chunks - Held)][i / 2] =
                arch::pack<T>(element(i, {}), element(i + 1, {}));
        }
      }
    }
    // This keeps the loop's end apart from that of the caller's loop. Where the two meet, the
    // compiler may fail to unroll this one, and must then index the sums on the stack.
    arch::sync_warp();
    held_origin_ = origin;
    is_holding_ = Held > 0;
  }

  // Before the next store, and before the block exits.
  template <class Sink>
  TEGULA_DEVICE void flush(const Sink& sink) {
    if constexpr (Held > 0) {
      if (!is_holding_) return;
      is_holding_ = false;
      TEGULA_UNROLL
      for (int held = 0; held < Held; ++held) {
        const Chunk chunk = chunk_of(held_origin_, chunks - Held + held);
        send(sink, chunk, [&] {
          Writer::template write_pairs<false>(chunk,
                                              [&](int i, T, T) { return held_[held][i / 2]; });
        });
      }
    }
  }

 private:
  using Chunk = StagedChunk<Layout>;
  using Writer = WriterOf<T, Layout>;
  static constexpr int columns = Layout.accumulator_columns;
  static constexpr int chunk_columns = Layout.chunk_columns();
  static constexpr int per_thread = Layout.chunk_rows * chunk_columns / warpgroup_threads;
  static constexpr int chunk_bytes = Layout.chunk_bytes();
  static constexpr int chunks_per_slab = detail::ceil_div(columns, chunk_columns);
  static constexpr int chunks = Slabs * chunks_per_slab;

  TEGULA_DEVICE Chunk chunk_of(TileOrigin origin, int number) const {
    const int first = number % chunks_per_slab * chunk_columns;
    const Coordinate at =
        fragment::oriented<Layout.transposed>(number / chunks_per_slab * Layout.chunk_rows, first);
    const Coordinate size = fragment::oriented<Layout.transposed>(
        Layout.chunk_rows, detail::min(columns - first, +chunk_columns));
    const int row = origin.row + at.row;
    return {staging_ + buffer_ * chunk_bytes,
            {origin.batch, row, origin.column + at.column, origin.end_row},
            size,
            detail::min(origin.end_row - row, size.row)};
  }

  template <class Sink, class Fill>
  TEGULA_DEVICE void send(const Sink& sink, const Chunk& chunk, Fill fill) {
    buffer_ ^= 1;
    sink.make_room();
    arch::sync_named(barrier_, warpgroup_threads);
    fill();
    sink.prepare();
    arch::sync_named(barrier_, warpgroup_threads);
    sink.send(chunk);
  }

  TEGULA_DEVICE void fetch(const Chunk& chunk, const GlobalMatrix<const void>& matrix,
                           bool is_aligned) const {
    constexpr int width = vector_bytes / sizeof(T);
    const uint32_t vectors_per_row = chunk.size.column / width;
    TEGULA_NO_UNROLL
    for (uint32_t i = thread_in_warpgroup(); i < chunk.size.row * vectors_per_row;
         i += warpgroup_threads) {
      const Coordinate at = {static_cast<int>(i / vectors_per_row),
                             static_cast<int>(i % vectors_per_row) * width};
      const int row = chunk.origin.row + at.row;
      const int column = chunk.origin.column + at.column;
      const int valid = row < matrix.rows ? detail::min(width, matrix.columns - column) : 0;
      const T* source = matrix.address<const T>(chunk.origin.batch, row, column);
      if (is_aligned && valid > 0) {
        arch::copy_async(chunk.address(at), source, valid * sizeof(T));
        continue;
      }
      TEGULA_NO_UNROLL
      for (int j = 0; j < width; ++j) {
        arch::store_shared(chunk.address(at) + j * sizeof(T),
                           j < valid ? arch::load_global(source + j * matrix.column_stride) : T{});
      }
    }
    arch::commit_copies();
    arch::wait_for_copies<0>();
    arch::sync_named(barrier_, warpgroup_threads);
  }

  arch::SharedAddress staging_;
  int barrier_;
  int buffer_ = 0;
  uint32_t held_[detail::max(Held, 1)][chunk_columns / 4] = {};
  TileOrigin held_origin_ = {};
  bool is_holding_ = false;
};

}  // namespace tegula::pipeline
