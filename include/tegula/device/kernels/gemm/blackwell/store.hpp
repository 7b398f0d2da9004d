// How the Blackwell kernel's first warpgroup takes a tile's sums out of tensor memory.
#pragma once

#include <tegula/device/fragment/tensor_accumulator.hpp>
#include <tegula/device/kernels/gemm/blackwell/shape.hpp>
#include <tegula/device/kernels/gemm/fused_params.hpp>
#include <tegula/device/pipeline/exchanging_store.hpp>
#include <tegula/device/pipeline/row_writer.hpp>
#include <tegula/device/pipeline/staged_store.hpp>

namespace tegula::kernels {

template <BlackwellShape Shape>
using TensorAccumulatorOf = fragment::TensorAccumulator<Shape.tile.input(), Shape.blocks>;

template <BlackwellShape Shape, class Epilogue>
class BlackwellStore {
  using Accumulator = TensorAccumulatorOf<Shape>;
  using Row = typename Accumulator::Row;
  using Sum = typename Accumulator::Sum;

 public:
  // `barrier` is a named barrier of the warpgroup's own.
  TEGULA_DEVICE BlackwellStore(const BlackwellParams& params, const FusedParams* fused,
                               arch::SharedAddress staging, int barrier)
      : params_(params), epilogue_{params.output, fused}, staged_(staging, barrier) {}

  // Takes a whole tile through the epilogue. Calls release() once it has read the last sums.
  template <class Release>
  TEGULA_DEVICE void store(Accumulator accumulator, TileOrigin tile, Release release) {
    const int columns = detail::min(+d_columns, params_.output.d.columns - tile.column);
    TEGULA_NO_UNROLL
    for (int column = 0; column < columns; column += chunk_columns) {
      const Row sums = accumulator.load(column);
      const Row gates = Shape.tile.gated ? accumulator.load(d_columns + column) : sums;
      if (column + chunk_columns >= columns) release();
      store_chunk(sums, gates, {tile.batch, tile.row, tile.column + column, tile.end_row});
    }
  }

  // Leaves a streamed tile's sums for fix_up(). Only the first `rows` rows lie inside D.
  TEGULA_DEVICE static void leave_at(Accumulator accumulator, Sum* partial, int rows) {
    using Quad = Vector<Sum, 4>;
    const int row = pipeline::thread_in_warpgroup();
    Quad* const quads = reinterpret_cast<Quad*>(partial) + row * (Shape.tile.n / 4);
    TEGULA_NO_UNROLL
    for (int column = 0; column < Shape.tile.n; column += chunk_columns) {
      const auto sums = detail::bit_cast<Vector<Quad, chunk_columns / 4>>(accumulator.load(column));
      TEGULA_UNROLL
      for (int i = 0; i < chunk_columns / 4; ++i) {
        if (row < rows) arch::store_global(quads + column / 4 + i, sums[i]);
      }
    }
  }

  // Before the block exits.
  TEGULA_DEVICE void finish() const { sink(d_index).finish(); }

 private:
  using Output = typename Epilogue::Output;
  static constexpr int d_index = Epilogue::outputs - 1;
  static constexpr int d_columns = Shape.tile.d_columns();
  static constexpr int chunk_columns = Shape.chunk_columns;
  static_assert(chunk_columns == arch::tensor_load_columns);

  static constexpr ExchangeRing exchange = {Epilogue::shape.inputs, Epilogue::outputs, 1};

  TEGULA_DEVICE void store_chunk(const Row& sums, const Row& gates, TileOrigin chunk) {
    const auto sinks = [&](int index) { return sink(index); };
    const auto value = [&](int /*slab*/, int i, Coordinate at, const auto&... inputs) {
      return epilogue_.finish(sums[i], gates[i], {inputs...}, chunk.batch, at);
    };
    const auto take = [](auto&&... /*no side outputs*/) {};
    if constexpr (exchange.inputs > 0) {
      const auto inputs = [&](int index) -> pipeline::StagedInput<Output, Shape.staging()> {
        return {epilogue_.input(index), epilogue_.is_input_aligned(index),
                params_.output.d.columns};
      };
      staged_.fill(inputs, sinks, chunk);
      staged_.store(inputs, sinks, chunk, value, take);
    } else {
      staged_.template store<Epilogue::outputs, Epilogue::is_early>(sinks, chunk, value, take);
    }
  }

  TEGULA_DEVICE auto sink(int index) const {
    if constexpr (Shape.tma_store) {
      return pipeline::TmaSink<Shape.staging(), Shape.tile.grouping == Grouping::m>{
          index == d_index ? params_.d_map : epilogue_.fused->saved_maps[index], params_.d_policy,
          tensor_memory_lanes};
    } else {
      return pipeline::PlainSink<Output, Shape.staging()>{epilogue_.output(index)};
    }
  }

  const BlackwellParams& params_;
  Epilogue epilogue_;
  detail::conditional<
      (exchange.inputs > 0),
      pipeline::ExchangingStore<Output, Shape.staging(), 1, exchange, pipeline::RowWriter>,
      pipeline::StagedStore<Output, Shape.staging(), 1, 0, pipeline::RowWriter>>
      staged_;
};

}  // namespace tegula::kernels
