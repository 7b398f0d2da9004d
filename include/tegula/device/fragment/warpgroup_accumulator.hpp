#pragma once

#include <tegula/device/fragment/mma_sync.hpp>
#include <tegula/device/fragment/shared_operand.hpp>

namespace tegula::fragment {

// Turns a row and column of an accumulator into those of the product.
template <bool Swapped>
TEGULA_DEVICE constexpr Coordinate oriented(int row, int column) {
  return Swapped ? Coordinate{column, row} : Coordinate{row, column};
}

// The first of the rows that this thread's warp has in every slab.
TEGULA_DEVICE int warp_row() { return (arch::thread_index() >> 5 & 3) * wgmma_warp_rows; }

// One warpgroup's part of a tile, summed by wgmma in slabs of 64 rows. When Swapped, it holds the
// transposed product: its rows are lines of B, and its columns are lines of A. The second half of
// its slabs may lie a `Gap` further down the tile.
template <class T, int Rows, int Columns, bool Swapped = false, class Sum = SumOf<T>, int Gap = 0>
struct WarpgroupAccumulator {
  static_assert(Rows % wgmma_rows == 0, "A warpgroup's rows are a multiple of 64.");
  static constexpr int slabs = Rows / wgmma_rows;
  static constexpr int count = Columns / 2;  // of one thread's sums in a slab
  static constexpr int instruction_depth = 32 / sizeof(Stored<T>);

  int first_row;  // within the tile
  Sum sums[slabs][count];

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

  TEGULA_DEVICE void clear() {
    TEGULA_UNROLL
    for (int i = 0; i < slabs * count; ++i) sums[i / count][i % count] = 0;
  }

  // Waits for every multiply. Only then may the sums be used.
  TEGULA_DEVICE void finish() {
    arch::wgmma_wait<0>();
    TEGULA_UNROLL
    for (auto& slab : sums) arch::wgmma_collect(slab);
  }

  // Where sums[slab][index] lies in the tile.
  TEGULA_DEVICE Coordinate coordinate(int slab, int index) const {
    const Coordinate at = accumulator_coordinate(arch::lane_index(), index);
    return oriented<Swapped>(first_row + row_of(slab) + warp_row() + at.row, at.column);
  }

  // Calls visit(coordinate in the tile, Vector<Sum, N>) for this thread's runs of sums in a
  // row.
  template <class Visit>
  TEGULA_DEVICE void for_each_run(Visit visit) const {
    constexpr int run = Swapped ? 1 : 2;
    TEGULA_UNROLL
    for (int slab = 0; slab < slabs; ++slab) {
      TEGULA_UNROLL
      for (int index = 0; index < count; index += run) {
        Vector<Sum, run> values;
        TEGULA_UNROLL
        for (int i = 0; i < run; ++i) values[i] = sums[slab][index + i];
        visit(coordinate(slab, index), values);
      }
    }
  }

 private:
  TEGULA_DEVICE static constexpr int row_of(int slab) {
    return slab * wgmma_rows + (2 * slab >= slabs ? Gap : 0);
  }

  template <int Width, class RowOperand, class ColumnOperand>
  TEGULA_DEVICE void issue(RowOperand rows, ColumnOperand columns, bool accumulate) {
    const arch::MatrixDescriptor row_tile = rows.descriptor(first_row);
    const arch::MatrixDescriptor column_tile = columns.descriptor(0);
    constexpr int run = RowOperand::depth % (4 * instruction_depth) == 0 ? 4 : 1;
    arch::wgmma_fence();
    TEGULA_UNROLL
    for (int k = 0; k < RowOperand::depth; k += run * instruction_depth) {
      TEGULA_UNROLL
      for (int slab = 0; slab < slabs; ++slab) {
        arch::MatrixDescriptor of_rows[run];
        arch::MatrixDescriptor of_columns[run];
        TEGULA_UNROLL
        for (int i = 0; i < run; ++i) {
          of_rows[i] = row_tile + RowOperand::offset(row_of(slab), k + i * instruction_depth);
          of_columns[i] = column_tile + ColumnOperand::offset(0, k + i * instruction_depth);
        }
        arch::wgmmas<T, RowOperand::is_transposed, ColumnOperand::is_transposed>(
            reinterpret_cast<Sum(&)[Width / 2]>(sums[slab]), of_rows, of_columns,
            accumulate || k > 0);
      }
    }
    arch::wgmma_commit();
  }
};

}  // namespace tegula::fragment
