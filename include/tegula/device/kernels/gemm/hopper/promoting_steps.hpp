// The tensor cores sum only a short run of K at a time, and ordinary arithmetic adds that, times
// its scales, to the sums. The consumer waits for each run, so a second consumer should use the
// tensor cores meanwhile.
#pragma once

#include <tegula/device/kernels/gemm/hopper/block_scales.hpp>
#include <tegula/device/kernels/gemm/hopper/steps.hpp>

namespace tegula::kernels {

template <HopperShape Shape>
struct Steps<Shape, StepKind::promoting> {
  TEGULA_DEVICE Steps(AccumulatorOf<Shape>& accumulator, pipeline::RingReader& reader,
                      const FusedParams* fused, const Job& job)
      : accumulator(accumulator), reader(reader), factors(fused, job, accumulator.first_row) {
    accumulator.clear();
  }

  TEGULA_DEVICE void begin_step() { factors.begin_step(); }

  template <int Width, class A, class B>
  TEGULA_DEVICE void multiply(A a, B b, bool /*is_first*/) {
    if constexpr (Shape.swapped) {
      promote(b, a);
    } else {
      promote(a, b);
    }
  }

  TEGULA_DEVICE void finish() {}

  AccumulatorOf<Shape>& accumulator;
  pipeline::RingReader& reader;
  BlockScales<Shape> factors;

 private:
  using T = InputOf<Shape.tile, Shape.swapped>;
  using Sum = SumsOf<Shape.tile>;
  static constexpr bool is_split = Shape.tile.is_split();
  static constexpr int slabs = AccumulatorOf<Shape>::slabs;
  static constexpr int accumulator_columns = Shape.accumulator_columns();
  static constexpr int instruction_depth = AccumulatorOf<Shape>::instruction_depth;

  template <class RowOperand, class ColumnOperand>
  TEGULA_DEVICE void promote(RowOperand rows, ColumnOperand columns) {
    constexpr int run = swizzle_bytes / sizeof(fragment::Stored<T>);
    constexpr int width = promoted_columns(accumulator_columns);
    constexpr int turns = accumulator_columns / width;
    constexpr float unscale = is_split ? 1 / (split_scale * split_scale) : 1;
    constexpr int pieces = RowOperand::depth / run * slabs * turns;
    const arch::MatrixDescriptor row_tile = rows.descriptor(accumulator.first_row);
    const arch::MatrixDescriptor column_tile = columns.descriptor(0);
    fragment::SumOf<T> part[width / 2];
    TEGULA_UNROLL
    for (int piece = 0; piece < pieces; ++piece) {
      const int first_column = piece % turns * width;
      const int slab = piece / turns % slabs;
      const int first_k = piece / turns / slabs * run;
      const auto add_run = [&](int row_k, int column_k, int length, bool accumulate) {
        TEGULA_UNROLL
        for (int k = 0; k < length; k += instruction_depth) {
          arch::wgmma<T, false, false>(
              part, row_tile + RowOperand::offset(slab * wgmma_rows, row_k + k),
              column_tile + ColumnOperand::offset(first_column, column_k + k), accumulate || k > 0);
        }
      };
      arch::wgmma_fence();
      add_run(first_k, first_k, is_split ? split_run : run, false);
      if constexpr (is_split) {
        // The small products come last: one that overflowed first could have the wrong sign.
        add_run(first_k + split_run, first_k, split_run, true);
        add_run(first_k, first_k + split_run, split_run, true);
      }
      arch::wgmma_commit();
      if (piece == 0) factors.fetch();
      arch::wgmma_wait<0>();
      arch::wgmma_collect(part);
      if (piece == pieces - 1) reader.release_last();
      TEGULA_UNROLL
      for (int first = 0; first < width / 2; first += 4) {
        const Vector<float, 4> factor = factors(slab, first_column + 2 * first);
        TEGULA_UNROLL
        for (int i = 0; i < 4; ++i) {
          Sum& sum = accumulator.sums[slab][first_column / 2 + first + i];
          sum = arch::fma(static_cast<float>(part[first + i]), factor[i] * unscale, sum);
        }
      }
    }
  }
};

}  // namespace tegula::kernels
