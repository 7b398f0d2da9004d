// A staged store for an epilogue that also reads matrices. A ring of buffers brings them in ahead,
// and each chunk's outputs leave from the place of its inputs:
//
//   cp.async -> | input 0, input 1 | -> registers -> | output 0, output 1 | -> sink -> cp.async
#pragma once

#include <tegula/device/pipeline/chunk_walk.hpp>
#include <tegula/device/pipeline/staged_input.hpp>

namespace tegula::pipeline {

// input_of(i) gives a StagedInput, and sink_of(o) a sink.
template <class T, StagingLayout Layout, int Slabs, ExchangeRing Ring,
          template <class, StagingLayout> class WriterOf = ChunkWriter>
class ExchangingStore {
 public:
  // `staging` has Ring.chunks() of the layout's, and `barrier` is the warpgroup's own.
  TEGULA_DEVICE ExchangingStore(arch::SharedAddress staging, int barrier)
      : staging_(staging), barrier_(barrier) {}

  // Once before each store, and the sooner the better. It waits until the last one has left.
  template <class InputOf, class SinkOf>
  TEGULA_DEVICE void fill(const InputOf& input_of, const SinkOf& sink_of, TileOrigin origin) const {
    sink_of(0).template make_room<0>();
    sync();
    TEGULA_UNROLL
    for (int number = 0; number < Ring.buffers; ++number) fetch(input_of, origin, number);
  }

  // As StagedStore's, but `value` is also given the inputs' elements.
  template <class InputOf, class SinkOf, class Value, class Take>
  TEGULA_DEVICE void store(const InputOf& input_of, const SinkOf& sink_of, TileOrigin origin,
                           const Value& value, const Take& take) const {
    TEGULA_UNROLL
    for (int number = 0; number < Walk::chunks; ++number) {
      await_inputs(input_of, sink_of, origin, number);
      Vector<T, Ring.inputs> inputs[Walk::per_thread];
      TEGULA_UNROLL
      for (int input = 0; input < Ring.inputs; ++input) {
        Writer::read(chunk_of(origin, number, input),
                     [&](int i, T element) { inputs[i][input] = element; });
      }
      const Chunk chunk = chunk_of(origin, number, 0);
      const auto element = [&](int i) {
        return Walk::value_at(chunk, number, i, value, inputs[i]);
      };
      decltype(element(0)) results[Walk::per_thread];
      Walk::work_out_all(chunk, number, results, element, take);
      send<0, width>(sink_of, origin, number, results);
      if constexpr (Ring.outputs > width) {
        sink_of(0).template make_room<width - 1>();
        sync();
        send<width, Ring.outputs>(sink_of, origin, number, results);
      }
    }
    arch::sync_warp();  // see StagedStore
  }

 private:
  using Chunk = StagedChunk<Layout>;
  using Writer = WriterOf<T, Layout>;
  using Walk = ChunkWalk<Layout, Slabs, Writer>;
  static constexpr int width = Ring.width();
  static constexpr int chunk_bytes = Layout.chunk_bytes();
  // A buffer is filled again so many chunks after its own. With two, its outputs have left by then.
  static constexpr int lag = Ring.buffers > 2 ? 2 : 1;

  TEGULA_DEVICE void sync() const { arch::sync_named(barrier_, warpgroup_threads); }

  TEGULA_DEVICE Chunk chunk_of(TileOrigin origin, int number, int place) const {
    return Walk::chunk_of(origin, number,
                          staging_ + (number % Ring.buffers * width + place) * chunk_bytes);
  }

  // Past the last chunk its group is empty, so that each wait can count as many.
  template <class InputOf>
  TEGULA_DEVICE void fetch(const InputOf& input_of, TileOrigin origin, int number) const {
    TEGULA_UNROLL
    for (int input = 0; input < Ring.inputs; ++input) {
      if (number < Walk::chunks) input_of(input).start_fetch(chunk_of(origin, number, input));
    }
    arch::commit_copies();
  }

  template <class InputOf, class SinkOf>
  TEGULA_DEVICE void await_inputs(const InputOf& input_of, const SinkOf& sink_of, TileOrigin origin,
                                  int number) const {
    const int next = number - lag + Ring.buffers;
    const bool refills = number >= lag;
    if (refills && next < Walk::chunks) sink_of(0).template make_room<(lag - 1) * Ring.outputs>();
    if (Ring.buffers == 1 && refills) {
      sync();
      fetch(input_of, origin, next);
    }
    TEGULA_UNROLL
    for (int input = 0; input < Ring.inputs; ++input)
      input_of(input).fetch_elements(chunk_of(origin, number, input));
    arch::wait_for_copies<detail::max(Ring.buffers - lag - 1, 0)>();
    sync();
    if (Ring.buffers > 1 && refills) fetch(input_of, origin, next);
  }

  template <int First, int Beyond, class SinkOf, class Results>
  TEGULA_DEVICE void send(const SinkOf& sink_of, TileOrigin origin, int number,
                          const Results& results) const {
    constexpr int beyond = detail::min(Beyond, Ring.outputs);
    TEGULA_UNROLL
    for (int output = First; output < beyond; ++output) {
      Writer::write(chunk_of(origin, number, output - First),
                    [&](int i) { return results[i].of[output]; });
    }
    sink_of(0).prepare();
    sync();
    TEGULA_UNROLL
    for (int output = First; output < beyond; ++output)
      sink_of(output).send(chunk_of(origin, number, output - First));
  }

  arch::SharedAddress staging_;
  int barrier_;
};

}  // namespace tegula::pipeline
