// Takes a warpgroup's sums to global memory by way of shared memory, a chunk at a time.
#pragma once

#include <tegula/device/pipeline/chunk_fetch.hpp>
#include <tegula/device/pipeline/chunk_writer.hpp>

namespace tegula::pipeline {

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

  // For the slabs that start at `origin`, stores value(slab, index among this thread's sums in it,
  // elements of the inputs, place in D).of[o] to sink_of(o). Each chunk of input_of(i) passes
  // through the buffer that the first output then takes.
  template <int Inputs, int Outputs, class InputOf, class SinkOf, class Value>
  TEGULA_DEVICE void store(const InputOf& input_of, const SinkOf& sink_of, TileOrigin origin,
                           const Value& value) {
    static_assert(Inputs <= 2 && (Held == 0 || (sizeof(T) == 2 && Inputs == 0 && Outputs == 1)));
    Fetches<Inputs> fetches;
    fetches.start(chunk_of(origin, 0), input_of);
    TEGULA_UNROLL
    for (int number = 0; number < chunks; ++number) {
      const Chunk chunk = chunk_of(origin, number);
      T earlier[per_thread] = {};  // of the first of two inputs
      decltype(value(0, 0, {}, {})) results[per_thread];
      const auto element = [&](int i, T last) {
        Vector<T, detail::max(Inputs, 1)> inputs = {earlier[i]};
        inputs[detail::max(Inputs, 1) - 1] = last;
        const Coordinate own = Writer::in_chunk(i);
        results[i] =
            value(number / chunks_per_slab, number % chunks_per_slab * per_thread + i, inputs,
                  Coordinate{chunk.origin.row + own.row, chunk.origin.column + own.column});
        return results[i].of[0];
      };
      if constexpr (Held > 0) {
        if (number >= chunks - Held) {
          hold(chunk, held_[number - (chunks - Held)], element);
          continue;
        }
      }
      send(sink_of(0), chunk, [&] {
        fetches.finish(chunk, input_of, barrier_, earlier);
        if (number + 1 < chunks) fetches.start(chunk_of(origin, number + 1), input_of);
        Writer::template write<(Inputs > 0)>(chunk, element);
      });
      TEGULA_UNROLL
      for (int output = 1; output < Outputs; ++output) {
        const Chunk next = chunk_of(origin, number);
        send(sink_of(output), next, [&] {
          Writer::template write<false>(next, [&](int i, T) { return results[i].of[output]; });
        });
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

  template <int Inputs>
  struct Fetches {
    ChunkFetch<T, Layout> of[detail::max(Inputs, 1)];

    template <class InputOf>
    TEGULA_DEVICE void start(const Chunk& chunk, const InputOf& input_of) {
      if constexpr (Inputs > 0) of[0].start(chunk, input_of(0));
      if constexpr (Inputs > 1) of[1].start(chunk, input_of(1));
    }

    // The last input stays in the buffer.
    template <class InputOf>
    TEGULA_DEVICE void finish(const Chunk& chunk, const InputOf& input_of, int barrier,
                              T* earlier) const {
      if constexpr (Inputs > 0) {
        of[0].finish(chunk, input_of(0));
        arch::sync_named(barrier, warpgroup_threads);
      }
      if constexpr (Inputs > 1) {
        Writer::read(chunk, earlier);
        arch::sync_named(barrier, warpgroup_threads);
        of[1].finish(chunk, input_of(1));
        arch::sync_named(barrier, warpgroup_threads);
      }
    }
  };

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

  template <class Element>
  TEGULA_DEVICE static void hold(const Chunk& chunk, uint32_t* pairs, const Element& element) {
    TEGULA_UNROLL
    for (int i = 0; i < chunk_columns / 2; i += 2) {
      if (i < Writer::count_in(chunk))
        pairs[i / 2] = arch::pack<T>(element(i, {}), element(i + 1, {}));
    }
  }

  arch::SharedAddress staging_;
  int barrier_;
  int buffer_ = 0;
  uint32_t held_[detail::max(Held, 1)][chunk_columns / 4] = {};
  TileOrigin held_origin_ = {};
  bool is_holding_ = false;
};

}  // namespace tegula::pipeline
