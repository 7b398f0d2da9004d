#pragma once

#include <tegula/device/fragment/mma_sync.hpp>
#include <tegula/device/fragment/shared_operand.hpp>

namespace tegula::fragment {

// One warpgroup's part of a tile, summed by wgmma in bands of 64 rows. When Swapped, it holds the
// transposed product: its rows are lines of B, and its columns are lines of A.
template <class T, int Rows, int Columns, bool Swapped = false>
struct WarpgroupAccumulator {
  static_assert(Rows % wgmma_rows == 0, "A warpgroup's rows are a multiple of 64.");
  static constexpr int bands = Rows / wgmma_rows;
  static constexpr int count = Columns / 2;  // of one thread's sums in a band
  static constexpr int instruction_depth = 32 / sizeof(Stored<T>);

  int first_row;  // within the tile
  SumOf<T> sums[bands][count];

  TEGULA_DEVICE explicit WarpgroupAccumulator(int first_row) : first_row(first_row) {}

  // Starts sums = a * b + (accumulate ? sums : 0), as one group for arch::wgmma_wait.
  template <OperandLayout A, OperandLayout B>
  TEGULA_DEVICE void multiply(SharedOperand<A> a, SharedOperand<B> b, bool accumulate) {
    arch::wgmma_fence();
    if constexpr (Swapped) {
      issue(b, a, accumulate);
    } else {
      issue(a, b, accumulate);
    }
    arch::wgmma_commit();
  }

  // sums += a * b, where the tensor cores sum only 128 of K at a time and ordinary additions do the
  // rest. It waits for them, so another warpgroup should use them meanwhile.
  template <OperandLayout A, OperandLayout B>
  TEGULA_DEVICE void multiply_promoting(SharedOperand<A> a, SharedOperand<B> b) {
    if constexpr (Swapped) {
      promote(b, a);
    } else {
      promote(a, b);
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

  // Turns a row and column of the accumulator into those of the product.
  TEGULA_DEVICE static constexpr Coordinate oriented(int row, int column) {
    return Swapped ? Coordinate{column, row} : Coordinate{row, column};
  }

  // The first of the 16 rows that this thread's warp has in every band.
  TEGULA_DEVICE static int warp_row() { return (arch::thread_index() >> 5 & 3) * 16; }

  // Where sums[band][index] lies in the tile.
  TEGULA_DEVICE Coordinate coordinate(int band, int index) const {
    const Coordinate at = accumulator_coordinate(arch::lane_index(), index);
    return oriented(first_row + band * wgmma_rows + warp_row() + at.row, at.column);
  }

  // Calls visit(coordinate in the tile, Vector<SumOf<T>, N>) for this thread's runs of sums in a
  // row.
  template <class Visit>
  TEGULA_DEVICE void for_each_run(Visit visit) const {
    constexpr int run = Swapped ? 1 : 2;
    TEGULA_UNROLL
    for (int band = 0; band < bands; ++band) {
      TEGULA_UNROLL
      for (int index = 0; index < count; index += run) {
        Vector<SumOf<T>, run> values;
        TEGULA_UNROLL
        for (int i = 0; i < run; ++i) values[i] = sums[band][index + i];
        visit(coordinate(band, index), values);
      }
    }
  }

 private:
  template <class RowOperand, class ColumnOperand>
  TEGULA_DEVICE void promote(RowOperand rows, ColumnOperand columns) {
    constexpr int run = 128;
    constexpr int width = promoted_columns(Columns);
    constexpr int turns = Columns / width;
    const arch::MatrixDescriptor row_tile = rows.descriptor(first_row);
    const arch::MatrixDescriptor column_tile = columns.descriptor(0);
    float part[width / 2];
    TEGULA_UNROLL
    for (int piece = 0; piece < RowOperand::depth / run * bands * turns; ++piece) {
      const int first_column = piece % turns * width;
      const int band = piece / turns % bands;
      const int first_k = piece / turns / bands * run;
      arch::wgmma_fence();
      TEGULA_UNROLL
      for (int k = first_k; k < first_k + run; k += instruction_depth) {
        arch::wgmma<T, false, false>(part, row_tile + RowOperand::offset(band * wgmma_rows, k),
                                     column_tile + ColumnOperand::offset(first_column, k),
                                     k > first_k);
      }
      arch::wgmma_commit();
      arch::wgmma_wait<0>();
      arch::wgmma_collect(part);
      TEGULA_UNROLL
      for (int i = 0; i < width / 2; ++i) sums[band][first_column / 2 + i] += part[i];
    }
  }

  template <class RowOperand, class ColumnOperand>
  TEGULA_DEVICE void issue(RowOperand rows, ColumnOperand columns, bool accumulate) {
    const arch::MatrixDescriptor row_tile = rows.descriptor(first_row);
    const arch::MatrixDescriptor column_tile = columns.descriptor(0);
    TEGULA_UNROLL
    for (int k = 0; k < RowOperand::depth; k += instruction_depth) {
      TEGULA_UNROLL
      for (int band = 0; band < bands; ++band) {
        arch::wgmma<T, RowOperand::is_transposed, ColumnOperand::is_transposed>(
            sums[band], row_tile + RowOperand::offset(band * wgmma_rows, k),
            column_tile + ColumnOperand::offset(0, k), accumulate || k > 0);
      }
    }
  }
};

}  // namespace tegula::fragment
