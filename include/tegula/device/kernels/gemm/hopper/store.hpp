// How one consumer of the Hopper kernel takes its part of a whole tile through the epilogue.
#pragma once

#include <tegula/device/kernels/gemm/fused_params.hpp>
#include <tegula/device/kernels/gemm/hopper/shape.hpp>
#include <tegula/device/kernels/gemm/hopper/side_outputs.hpp>
#include <tegula/device/pipeline/exchanging_store.hpp>
#include <tegula/device/pipeline/staged_store.hpp>

namespace tegula::kernels {

template <HopperShape Shape, class Epilogue>
class HopperStore {
 public:
  // `barrier` is a named barrier of this consumer's own.
  TEGULA_DEVICE HopperStore(const HopperParams& params, const Epilogue& epilogue,
                            arch::SharedAddress staging, int barrier)
      : params_(params), epilogue_(epilogue), staged_(staging, barrier) {
    if (Shape.tma_store && arch::thread_index() == 0) arch::prefetch_tensor_map(params.d_map);
  }

  // Before a tile is multiplied that will be stored.
  TEGULA_DEVICE void expect(TileOrigin tile, int first_row) {
    const TileOrigin own = own_part(tile, first_row);
    epilogue_.prefetch_vectors(own, own_size(), pipeline::thread_in_warpgroup(), warpgroup_threads);
    if constexpr (has_inputs) {
      expected_ = own;
      is_expecting_ = true;
      // A consumer that waits for its turn has time to wait for its last stores.
      if constexpr (Shape.ping_pong) staged_.fill(inputs(), sinks(), own);
    }
  }

  // The step of a tile's main loop after which flush() is due.
  TEGULA_DEVICE static int step_to_flush(int steps) {
    // By then, the last tile's chunks have left shared memory.
    constexpr int steps_to_leave = 4;
    // Inputs that came into L2 any sooner might be gone again.
    constexpr int steps_ahead = 12;
    return detail::min(
        steps - 1, has_inputs ? detail::max(steps - steps_ahead, steps_to_leave) : steps_to_leave);
  }

  template <class Accumulator>
  TEGULA_DEVICE void store(const Accumulator& accumulator, TileOrigin tile) {
    const TileOrigin own = own_part(tile, accumulator.first_row);
    SideOutputs<Epilogue, Shape.swapped, slabs> sides(epilogue_, own);
    const auto value = [&](int slab, int i, Coordinate at, const auto&... inputs) {
      const auto gate = accumulator.sums[slab + gate_slab][i + gate_index];
      return epilogue_.finish(accumulator.sums[slab][i], gate, {inputs...}, tile.batch, at);
    };
    const auto take = [&](int slab, int i, Coordinate at, const typename Epilogue::Values& values) {
      sides.take(values, slab, i, at);
    };
    if constexpr (has_inputs) {
      staged_.store(inputs(), sinks(), own, value, take);
    } else {
      staged_.template store<Epilogue::outputs, Epilogue::is_early>(sinks(), own, value, take);
    }
    sides.finish();
  }

  // Sends off what the last store held back, or starts the next one's inputs on their way.
  TEGULA_DEVICE void flush() {
    if constexpr (has_inputs) {
      if (!is_expecting_) return;
      is_expecting_ = false;
      if constexpr (!Shape.ping_pong) staged_.fill(inputs(), sinks(), expected_);
      constexpr bool fits = Shape.exchange.buffers >= Shape.stored_chunks();
      TEGULA_UNROLL
      for (int index = 0; index < Shape.exchange.inputs; ++index) {
        if (!fits || !input(index).is_aligned) input(index).prefetch(expected_, own_size());
      }
    } else {
      staged_.flush(sink(d_index));
    }
  }

  // Before the block exits.
  TEGULA_DEVICE void finish() {
    if constexpr (!has_inputs) flush();
    sink(d_index).finish();
  }

 private:
  using Output = typename Epilogue::Output;
  static constexpr int d_index = Epilogue::outputs - 1;
  static constexpr bool has_inputs = Shape.exchange.inputs > 0;
  static constexpr int slabs = Shape.stored_slabs();
  // How far the gate's sum lies from B's.
  static constexpr int gate_slab = Shape.tile.gated && Shape.swapped ? slabs : 0;
  static constexpr int gate_index = Shape.tile.gated && !Shape.swapped ? Shape.tile.n / 4 : 0;

  // Staging has room for two chunks. A consumer that waited for them to leave would keep the tensor
  // cores idle, so it holds up to two more in spare registers and starts on the next tile.
  TEGULA_DEVICE static constexpr int held_chunks() {
    constexpr int working_registers = Shape.tile.is_packed() ? Shape.decoding_registers() + 16 : 40;
    if (sizeof(Output) != 2 || !Epilogue::is_plain || !Shape.tma_store || Shape.ping_pong ||
        Shape.tile.promotes) {
      return 0;
    }
    const StagingLayout staging = Shape.staging();
    const int chunks = Shape.stored_chunks();
    const int spare =
        Shape.consumer_registers() - Shape.accumulator_registers() - working_registers;
    return detail::clamp(detail::min(chunks - 2, spare / (staging.chunk_columns() / 4)), 0, 2);
  }

  TEGULA_DEVICE static TileOrigin own_part(TileOrigin tile, int first_row) {
    (Shape.swapped ? tile.column : tile.row) += first_row;
    return tile;
  }

  TEGULA_DEVICE static constexpr Coordinate own_size() {
    return fragment::oriented<Shape.swapped>(slabs * wgmma_rows,
                                             Shape.staging().accumulator_columns);
  }

  TEGULA_DEVICE pipeline::StagedInput<Output, Shape.staging()> input(int index) const {
    return {epilogue_.input(index), epilogue_.is_input_aligned(index), params_.output.d.columns};
  }

  TEGULA_DEVICE auto sink(int index) const {
    if constexpr (Shape.tma_store) {
      return pipeline::TmaSink<Shape.staging(), Shape.tile.grouping == Grouping::m>{
          index == d_index ? params_.d_map : epilogue_.fused->saved_maps[index], params_.d_policy,
          params_.d_box_rows};
    } else {
      return pipeline::PlainSink<Output, Shape.staging()>{epilogue_.output(index)};
    }
  }

  TEGULA_DEVICE auto inputs() const {
    return [this](int index) { return input(index); };
  }

  TEGULA_DEVICE auto sinks() const {
    return [this](int index) { return sink(index); };
  }

  const HopperParams& params_;
  const Epilogue& epilogue_;
  detail::conditional<has_inputs,
                      pipeline::ExchangingStore<Output, Shape.staging(), slabs, Shape.exchange>,
                      pipeline::StagedStore<Output, Shape.staging(), slabs, held_chunks()>>
      staged_;
  TileOrigin expected_ = {};
  bool is_expecting_ = false;
};

}  // namespace tegula::kernels
