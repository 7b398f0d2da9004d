// One warp's sums in the portable kernel. Gates and scales need to know only that an accumulator
// visits its sums in a fixed order.
#pragma once

#include <tegula/device/fragment/staggered_accumulator.hpp>
#include <tegula/device/kernels/gemm/partial_sums.hpp>
#include <tegula/device/kernels/gemm/portable/stage.hpp>

namespace tegula::kernels {

// Calls visit(index, coordinate, sum) for each of a lane's sums.
template <class Accumulator, class Visit>
TEGULA_DEVICE void for_each_sum(const Accumulator& accumulator, Visit visit) {
  int index = 0;
  accumulator.for_each_run([&]<class Sum, int N>(Coordinate at, const Vector<Sum, N>& run) {
    TEGULA_UNROLL
    for (int i = 0; i < N; ++i) visit(index++, Coordinate{at.row, at.column + i}, run[i]);
  });
}

// For scales that change along K. Each step is one block of them, and is summed from zero.
template <class Accumulator, int Count, Scaling Spans>
struct ScaledAccumulator {
  Coordinate origin;  // within the tile
  float sums[Count] = {};

  template <class A, class B>
  TEGULA_DEVICE void multiply(A a, B b, const ScaleTensor& of_a, const ScaleTensor& of_b,
                              const TileOrigin& tile, int block) {
    Accumulator part{origin};
    // Loaded first, to arrive in time. The compiler keeps one for each row and each column.
    float rows[Count];
    float columns[Count];
    for_each_sum(part, [&](int i, Coordinate at, auto) {
      // A warp's columns lie in one block.
      const int column = Spans.b == ScaleSpan::line ? at.column : origin.column;
      rows[i] = scale_of<Spans.a>(of_a, tile.batch, tile.row + at.row, block);
      columns[i] = scale_of<Spans.b>(of_b, tile.batch, tile.column + column, block);
    });
    part.multiply(a, b);
    for_each_sum(part, [&](int i, Coordinate, auto sum) {
      sums[i] = arch::fma(static_cast<float>(sum), rows[i] * columns[i], sums[i]);
    });
  }

  template <class Visit>
  TEGULA_DEVICE void for_each_run(Visit visit) const {
    int index = 0;
    Accumulator{origin}.for_each_run([&]<class Sum, int N>(Coordinate at, const Vector<Sum, N>&) {
      Vector<float, N> run;
      TEGULA_UNROLL
      for (int i = 0; i < N; ++i) run[i] = sums[index++];
      visit(at, run);
    });
  }

 private:
  template <ScaleSpan Span>
  TEGULA_DEVICE static float scale_of(const ScaleTensor& scales, int batch, int line, int block) {
    if constexpr (Span == ScaleSpan::none) {
      return 1;
    } else {
      return arch::load_global(scales.address<Span>(batch, line) + block * scales.block_stride);
    }
  }
};

template <PortableShape Shape>
class PortableSums {
  static constexpr GemmTile tile = Shape.tile;
  static constexpr bool is_float = !arch::is_amd && detail::is_same<InputOf<tile>, float>;
  static constexpr bool is_double = !arch::is_amd && tile.input() == DataType::f64;

  // For data-centre Blackwell, ptxas would spill a large tile's second set of operands.
  static constexpr bool has_room =
      TEGULA_SM < 100 || TEGULA_SM >= 120 || tile.m * tile.n < 128 * 128;
  static constexpr bool is_staggered = has_room && !arch::is_amd && !is_float && !is_double &&
                                       !tile.gated && !tile.promotes && !tile.is_packed() &&
                                       !detail::is_fp8(tile.input());

 public:
  static constexpr int rows = tile.m / Shape.warps_m;
  static constexpr int columns = tile.d_columns() / Shape.warps_n;
  // How many places in a step suit other work.
  static constexpr int turns = is_float ? tile.k / swizzle_rows : is_double || is_staggered ? 2 : 1;
  // The first comes inside multiply(), once the tensor cores have work.
  static constexpr bool starts_first = is_staggered;

  TEGULA_DEVICE explicit PortableSums(const FusedParams* fused) : fused_(fused) {
    const int warp = arch::warp_index();
    of_b_.origin = {warp / Shape.warps_n * rows, warp % Shape.warps_n * columns};
    of_gate_.origin = of_b_.origin;
  }

  // Calls pause(turn) for each turn. The first comes before this call, unless it `starts_first`.
  template <class Pause>
  TEGULA_DEVICE void multiply(const PortableStage<Shape>& stage, const Job& job, int step, int k,
                              Pause pause) {
    if constexpr (is_scaled) {
      static_assert(tile.k == scale_block);
      const ScaleParams& scales = fused_->scales;
      const int block = static_cast<uint32_t>(job.first_k) / scale_block + step;
      of_b_.multiply(stage.a, stage.b, scales.a, scales.b, job.tile, block);
      if constexpr (tile.gated) {
        of_gate_.multiply(stage.a, stage.gate, scales.a, scales.gate, job.tile, block);
      }
    } else if constexpr (is_float) {
      // Its steps are long, so it pays to cut the last one short.
      const int depth = tile.grouping == Grouping::k ? tile.k : k - job.first_k - step * tile.k;
      of_b_.multiply(stage.a, stage.b, depth, pause);
      if constexpr (tile.gated) of_gate_.multiply(stage.a, stage.gate, depth, [](int) {});
    } else if constexpr (tile.is_packed() && !arch::is_amd) {
      using Columns = fragment::PackedColumns<InputOf<tile>, tile.b_format.packing, columns>;
      of_b_.multiply(stage.a, Columns(stage.b.start, of_b_.origin.column));
      if constexpr (tile.gated)
        of_gate_.multiply(stage.a, Columns(stage.gate.start, of_b_.origin.column));
    } else if constexpr (is_staggered) {
      of_b_.multiply(stage.a, stage.b, [&](int blocks) {
        if (blocks % 2 == 1) pause(blocks / 2);
      });
    } else {
      of_b_.template multiply<tile.promotes>(stage.a, stage.b);
      if constexpr (tile.gated) of_gate_.template multiply<tile.promotes>(stage.a, stage.gate);
      if constexpr (is_double) pause(1);
    }
  }

  // Within the tile.
  TEGULA_DEVICE Coordinate origin() const { return of_b_.origin; }

  // After the last step.
  TEGULA_DEVICE void finish() {
    if constexpr (is_double || is_staggered) of_b_.finish();
    if constexpr (is_double && tile.gated) of_gate_.finish();
  }

  // Calls visit(coordinate in the tile, run of sums, the gate's). Without a gate, those are zeros.
  template <class Visit>
  TEGULA_DEVICE void for_each_run(Visit visit) const {
    SumsOf<tile> all_gates[count] = {};
    if constexpr (tile.gated) {
      for_each_sum(of_gate_, [&](int i, Coordinate, auto sum) { all_gates[i] = sum; });
    }
    int index = 0;
    of_b_.for_each_run([&]<class Sum, int N>(Coordinate at, const Vector<Sum, N>& run) {
      Vector<Sum, N> gates;
      TEGULA_UNROLL
      for (int i = 0; i < N; ++i) gates[i] = all_gates[index++];
      visit(at, run, gates);
    });
  }

  // For fix_up(). Only the first `rows_inside` rows lie inside D.
  TEGULA_DEVICE void leave_at(SumsOf<tile>* partial, int rows_inside) const {
    store_partial<tile.n>(of_b_, partial, rows_inside);
    if constexpr (tile.gated) store_partial<tile.n>(of_gate_, partial + tile.n / 2, rows_inside);
  }

 private:
  static constexpr bool is_scaled = tile.scaling().any();
  static constexpr int count = rows * columns / arch::warp_size;
  using Plain = detail::conditional<is_staggered,
                                    fragment::StaggeredAccumulator<InputOf<tile>, rows, columns>,
                                    fragment::WarpAccumulator<InputOf<tile>, rows, columns>>;
  using Accumulator =
      detail::conditional<is_scaled, ScaledAccumulator<Plain, count, tile.scaling()>, Plain>;

  const FusedParams* fused_;
  Accumulator of_b_ = {};
  Accumulator of_gate_ = {};
};

}  // namespace tegula::kernels
