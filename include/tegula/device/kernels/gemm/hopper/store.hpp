// How one consumer of the Hopper kernel takes its part of a whole tile through the epilogue.
#pragma once

#include <tegula/device/kernels/gemm/fused_params.hpp>
#include <tegula/device/kernels/gemm/hopper/shape.hpp>
#include <tegula/device/kernels/gemm/hopper/side_outputs.hpp>
#include <tegula/device/pipeline/staged_store.hpp>

namespace tegula::kernels {

template <HopperShape Shape, class Epilogue>
class HopperStore {
 public:
  // By this step of the next tile, the staged chunks have left shared memory.
  static constexpr int steps_to_leave = 4;

  // `barrier` is a named barrier of this consumer's own.
  TEGULA_DEVICE HopperStore(const HopperParams& params, const Epilogue& epilogue,
                            arch::SharedAddress staging, int barrier)
      : params_(params), epilogue_(epilogue), staged_(staging, barrier) {
    if (Shape.tma_store && arch::thread_index() == 0) arch::prefetch_tensor_map(params.d_map);
  }

  // Before the tile is multiplied.
  TEGULA_DEVICE void prefetch(TileOrigin tile, int first_row) const {
    constexpr Coordinate size = fragment::oriented<Shape.swapped>(
        (slabs - gate_slab) * wgmma_rows, Shape.staging().accumulator_columns);
    TEGULA_UNROLL
    for (int index = 0; index < Epilogue::shape.inputs; ++index)
      input(index).template prefetch<Output>(own_part(tile, first_row), size);
  }

  template <class Accumulator>
  TEGULA_DEVICE void store(const Accumulator& accumulator, TileOrigin tile) {
    const TileOrigin own = own_part(tile, accumulator.first_row);
    SideOutputs<Epilogue, Shape.swapped, slabs - gate_slab> sides(epilogue_, own);
    staged_.template store<Epilogue::shape.inputs, Epilogue::outputs>(
        [&](int index) { return input(index); }, [&](int index) { return sink(index); }, own,
        [&](int slab, int i, const typename Epilogue::Inputs& inputs, Coordinate at) {
          const auto gate = accumulator.sums[slab + gate_slab][i + gate_index];
          const auto values =
              epilogue_.finish(accumulator.sums[slab][i], gate, inputs, tile.batch, at);
          sides.take(values, slab, i, at);
          return values;
        });
    sides.finish();
  }

  // Sends off what the last store held back.
  TEGULA_DEVICE void flush() { staged_.flush(sink(d_index)); }

  // Before the block exits.
  TEGULA_DEVICE void finish() {
    flush();
    sink(d_index).finish();
  }

 private:
  using Output = typename Epilogue::Output;
  static constexpr int d_index = Epilogue::outputs - 1;
  static constexpr int slabs = Shape.accumulator_rows() / wgmma_rows;
  // How far the gate's sum lies from B's.
  static constexpr int gate_slab = Shape.tile.gated && Shape.swapped ? slabs / 2 : 0;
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
    const int chunks =
        slabs * detail::ceil_div(staging.accumulator_columns, staging.chunk_columns());
    const int spare =
        Shape.consumer_registers() - Shape.accumulator_registers() - working_registers;
    return detail::clamp(detail::min(chunks - 2, spare / (staging.chunk_columns() / 4)), 0, 2);
  }

  TEGULA_DEVICE static TileOrigin own_part(TileOrigin tile, int first_row) {
    (Shape.swapped ? tile.column : tile.row) += first_row;
    return tile;
  }

  TEGULA_DEVICE pipeline::StagedInput input(int index) const {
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

  const HopperParams& params_;
  const Epilogue& epilogue_;
  pipeline::StagedStore<Output, Shape.staging(), slabs - gate_slab, held_chunks()> staged_;
};

}  // namespace tegula::kernels
