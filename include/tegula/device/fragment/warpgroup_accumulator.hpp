#pragma once

#include <tegula/device/fragment/mma_sync.hpp>
#include <tegula/device/fragment/shared_operand.hpp>

namespace tegula::fragment {

// Turns a row and column of an accumulator into those of the product.
template <bool Swapped>
TEGULA_DEVICE constexpr Coordinate oriented(int row, int column) {
  return Swapped ? Coordinate{column, row} : Coordinate{row, column};
}

// The first of the 16 rows that this thread's warp has in every band.
TEGULA_DEVICE int warp_row() { return (arch::thread_index() >> 5 & 3) * 16; }

// One warpgroup's part of a tile, summed by wgmma in bands of 64 rows. When Swapped, it holds the
// transposed product: its rows are lines of B, and its columns are lines of A.
template <class T, int Rows, int Columns, bool Swapped = false, class Sum = SumOf<T>>
struct WarpgroupAccumulator {
  static_assert(Rows % wgmma_rows == 0, "A warpgroup's rows are a multiple of 64.");
  static constexpr int bands = Rows / wgmma_rows;
  static constexpr int count = Columns / 2;  // of one thread's sums in a band
  static constexpr int instruction_depth = 32 / sizeof(Stored<T>);

  int first_row;  // within the tile
  Sum sums[bands][count];

  TEGULA_DEVICE explicit WarpgroupAccumulator(int first_row) : first_row(first_row) {}

  // Starts sums = a * b + (accumulate ? sums : 0), and arch::wgmma_wait<1> then ends all that
  // was started before. Only the first `Width` columns are worked out.
  template <int Width = Columns, OperandLayout A, OperandLayout B>
  TEGULA_DEVICE void multiply(SharedOperand<A> a, SharedOperand<B> b, bool accumulate) {
    if constexpr (Swapped) {
      issue<Width>(b, a, accumulate);
    } else {
      issue<Width>(a, b, accumulate);
    }
  }

  // sums += a * b, where the tensor cores sum only a short run of K at a time, and ordinary
  // arithmetic does the rest. It waits for them, so another warpgroup should use them meanwhile.
  // factors(band, column) scales this thread's four sums among the eight columns from there on.
  // factors.fetch() is called while they first work, and release() once the operands have been
  // read.
  template <bool Split, OperandLayout A, OperandLayout B, class Factors, class Release>
  TEGULA_DEVICE void multiply_promoting(SharedOperand<A> a, SharedOperand<B> b, Factors& factors,
                                        Release release) {
    if constexpr (Swapped) {
      promote<Split>(b, a, factors, release);
    } else {
      promote<Split>(a, b, factors, release);
    }
  }

  TEGULA_DEVICE void clear() {
    TEGULA_UNROLL
    for (int i = 0; i < bands * count; ++i) sums[i / count][i % count] = 0;
  }

  // Waits for every multiply. Only then may the sums be used.
  TEGULA_DEVICE void finish() {
    arch::wgmma_wait<0>();
    TEGULA_UNROLL
    for (auto& band : sums) arch::wgmma_collect(band);
  }

  // Where sums[band][index] lies in the tile.
  TEGULA_DEVICE Coordinate coordinate(int band, int index) const {
    const Coordinate at = accumulator_coordinate(arch::lane_index(), index);
    return oriented<Swapped>(first_row + band * wgmma_rows + warp_row() + at.row, at.column);
  }

  // Calls visit(coordinate in the tile, Vector<Sum, N>) for this thread's runs of sums in a
  // row.
  template <class Visit>
  TEGULA_DEVICE void for_each_run(Visit visit) const {
    constexpr int run = Swapped ? 1 : 2;
    TEGULA_UNROLL
    for (int band = 0; band < bands; ++band) {
      TEGULA_UNROLL
      for (int index = 0; index < count; index += run) {
        Vector<Sum, run> values;
        TEGULA_UNROLL
        for (int i = 0; i < run; ++i) values[i] = sums[band][index + i];
        visit(coordinate(band, index), values);
      }
    }
  }

 private:
  template <bool Split, class RowOperand, class ColumnOperand, class Factors, class Release>
  TEGULA_DEVICE void promote(RowOperand rows, ColumnOperand columns, Factors& factors,
                             Release release) {
    constexpr int run = swizzle_bytes / sizeof(Stored<T>);
    constexpr int width = promoted_columns(Columns);
    constexpr int turns = Columns / width;
    constexpr float unscale = Split ? 1 / (split_scale * split_scale) : 1;
    constexpr int pieces = RowOperand::depth / run * bands * turns;
    const arch::MatrixDescriptor row_tile = rows.descriptor(first_row);
    const arch::MatrixDescriptor column_tile = columns.descriptor(0);
    SumOf<T> part[width / 2];
    TEGULA_UNROLL
    for (int piece = 0; piece < pieces; ++piece) {
      const int first_column = piece % turns * width;
      const int band = piece / turns % bands;
      const int first_k = piece / turns / bands * run;
      const auto add_run = [&](int row_k, int column_k, int length, bool accumulate) {
        TEGULA_UNROLL
        for (int k = 0; k < length; k += instruction_depth) {
          arch::wgmma<T, false, false>(
              part, row_tile + RowOperand::offset(band * wgmma_rows, row_k + k),
              column_tile + ColumnOperand::offset(first_column, column_k + k), accumulate || k > 0);
        }
      };
      arch::wgmma_fence();
      add_run(first_k, first_k, Split ? split_run : run, false);
      if constexpr (Split) {
        // The small products come last: one that overflowed first could have the wrong sign.
        add_run(first_k + split_run, first_k, split_run, true);
        add_run(first_k, first_k + split_run, split_run, true);
      }
      arch::wgmma_commit();
      if (piece == 0) factors.fetch();
      arch::wgmma_wait<0>();
      arch::wgmma_collect(part);
      if (piece == pieces - 1) release();
      TEGULA_UNROLL
      for (int first = 0; first < width / 2; first += 4) {
        const Vector<float, 4> factor = factors(band, first_column + 2 * first);
        TEGULA_UNROLL
        for (int i = 0; i < 4; ++i) {
          Sum& sum = sums[band][first_column / 2 + first + i];
          sum = arch::fma(static_cast<float>(part[first + i]), factor[i] * unscale, sum);
        }
      }
    }
  }

  template <int Width, class RowOperand, class ColumnOperand>
  TEGULA_DEVICE void issue(RowOperand rows, ColumnOperand columns, bool accumulate) {
    if constexpr (RowOperand::is_transposed && detail::is_same<T, tf32>) {
      issue_gathering<Width>(rows, columns, accumulate);
    } else {
      issue_from_shared<Width>(rows, columns, accumulate);
    }
  }

  template <int Width, class RowOperand, class ColumnOperand>
  TEGULA_DEVICE void issue_from_shared(RowOperand rows, ColumnOperand columns, bool accumulate) {
    const arch::MatrixDescriptor row_tile = rows.descriptor(first_row);
    const arch::MatrixDescriptor column_tile = columns.descriptor(0);
    constexpr int run = RowOperand::depth % (4 * instruction_depth) == 0 ? 4 : 1;
    arch::wgmma_fence();
    TEGULA_UNROLL
    for (int k = 0; k < RowOperand::depth; k += run * instruction_depth) {
      TEGULA_UNROLL
      for (int band = 0; band < bands; ++band) {
        arch::MatrixDescriptor of_rows[run];
        arch::MatrixDescriptor of_columns[run];
        TEGULA_UNROLL
        for (int i = 0; i < run; ++i) {
          of_rows[i] = row_tile + RowOperand::offset(band * wgmma_rows, k + i * instruction_depth);
          of_columns[i] = column_tile + ColumnOperand::offset(0, k + i * instruction_depth);
        }
        arch::wgmmas<T, RowOperand::is_transposed, ColumnOperand::is_transposed>(
            reinterpret_cast<Sum(&)[Width / 2]>(sums[band]), of_rows, of_columns,
            accumulate || k > 0);
      }
    }
    arch::wgmma_commit();
  }

  // wgmma transposes no tf32, but it takes its rows from registers too, and lanes can gather those.
  // They load one group's rows while the group before it runs.
  template <int Width, class RowOperand, class ColumnOperand>
  TEGULA_DEVICE void issue_gathering(RowOperand rows, ColumnOperand columns, bool accumulate) {
    constexpr int run = 2;
    constexpr int groups = RowOperand::depth / (run * instruction_depth) * bands;
    static_assert(groups > 1, "The wait must end the last use of a group's registers.");
    const arch::MatrixDescriptor column_tile = columns.descriptor(0);
    TEGULA_UNROLL
    for (int group = 0; group < groups; ++group) {
      const int band = group % bands;
      const int k = group / bands * run * instruction_depth;
      arch::wgmma_wait<1>();
      Vector<uint32_t, 4> blocks[run];
      TEGULA_UNROLL
      for (int i = 0; i < run; ++i) {
        blocks[i] =
            rows.gather_block(first_row + warp_row(), band * wgmma_rows, k + i * instruction_depth);
      }
      arch::wgmma_fence();
      TEGULA_UNROLL
      for (int i = 0; i < run; ++i) {
        arch::wgmma_from_registers(
            reinterpret_cast<Sum(&)[Width / 2]>(sums[band]), blocks[i],
            column_tile + ColumnOperand::offset(0, k + i * instruction_depth),
            accumulate || k + i > 0);
      }
      arch::wgmma_commit();
    }
  }
};

}  // namespace tegula::fragment
