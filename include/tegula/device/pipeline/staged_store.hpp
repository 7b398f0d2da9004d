// Takes a warpgroup's sums to global memory by way of shared memory, a chunk at a time.
#pragma once

#include <tegula/device/pipeline/chunk_walk.hpp>

namespace tegula::pipeline {

// The last `Held` chunks wait in registers for flush(), by which time the others have left shared
// memory.
template <class T, StagingLayout Layout, int Slabs, int Held,
          template <class, StagingLayout> class WriterOf = ChunkWriter>
class StagedStore {
 public:
  // `staging` has Layout.bytes(), and `barrier` is a named barrier of this warpgroup's own.
  TEGULA_DEVICE StagedStore(arch::SharedAddress staging, int barrier)
      : staging_(staging), barrier_(barrier) {}

  // For the slabs that start at `origin`, stores value(...).of[o] to sink_of(o), and shows each
  // value to `take`: see ChunkWalk. If `Early`, a chunk's values are all worked out first.
  template <int Outputs, bool Early, class SinkOf, class Value, class Take>
  TEGULA_DEVICE void store(const SinkOf& sink_of, TileOrigin origin, const Value& value,
                           const Take& take) {
    static_assert((Early || Outputs == 1) && (Held == 0 || (sizeof(T) == 2 && !Early)));
    TEGULA_UNROLL
    for (int number = 0; number < chunks; ++number) {
      const Chunk chunk = chunk_of(origin, number);
      const auto element = [&](int i) { return Walk::value_at(chunk, number, i, value); };
      const auto taken = [&](int i) {
        const auto result = element(i);
        Walk::value_at(chunk, number, i, take, result);
        return result.of[0];
      };
      if constexpr (Early) {
        decltype(element(0)) results[Walk::per_thread];
        Walk::work_out_all(chunk, number, results, element, take);
        TEGULA_UNROLL
        for (int output = 0; output < Outputs; ++output) {
          const Chunk next = chunk_of(origin, number);
          send(sink_of(output), next,
               [&] { Writer::write(next, [&](int i) { return results[i].of[output]; }); });
        }
      } else if (number < chunks - Held) {
        send(sink_of(0), chunk, [&] { Writer::write(chunk, taken); });
      } else if constexpr (Held > 0) {
        TEGULA_UNROLL
        for (int i = 0; i < Walk::per_thread; i += 2) {
          if (i < Writer::count_in(chunk))
            held_[number - (chunks - Held)][i / 2] = arch::pack<T>(taken(i), taken(i + 1));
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
        send(sink, chunk,
             [&] { Writer::write_pairs(chunk, [&](int i) { return held_[held][i / 2]; }); });
      }
    }
  }

 private:
  using Chunk = StagedChunk<Layout>;
  using Writer = WriterOf<T, Layout>;
  using Walk = ChunkWalk<Layout, Slabs, Writer>;
  static constexpr int chunks = Walk::chunks;
  static constexpr int chunk_bytes = Layout.chunk_bytes();

  TEGULA_DEVICE Chunk chunk_of(TileOrigin origin, int number) const {
    return Walk::chunk_of(origin, number, staging_ + buffer_ * chunk_bytes);
  }

  template <class Sink, class Fill>
  TEGULA_DEVICE void send(const Sink& sink, const Chunk& chunk, Fill fill) {
    buffer_ ^= 1;
    sink.template make_room<1>();
    arch::sync_named(barrier_, warpgroup_threads);
    fill();
    sink.prepare();
    arch::sync_named(barrier_, warpgroup_threads);
    sink.send(chunk);
  }

  arch::SharedAddress staging_;
  int barrier_;
  int buffer_ = 0;
  uint32_t held_[detail::max(Held, 1)][Walk::chunk_columns / 4] = {};
  TileOrigin held_origin_ = {};
  bool is_holding_ = false;
};

}  // namespace tegula::pipeline
