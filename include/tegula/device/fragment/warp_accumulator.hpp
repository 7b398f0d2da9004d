#pragma once

#include <tegula/device/fragment/mma_sync.hpp>
#include <tegula/device/fragment/shared_operand.hpp>
#include <tegula/device/fragment/wave_accumulator.hpp>

#ifndef TEGULA_AMD

namespace tegula::fragment {

// One warp's Rows x Columns part of a tile, summed by mma.sync.
template <class T, int Rows, int Columns>
struct WarpAccumulator {
  static_assert(Rows % 16 == 0 && Columns % 16 == 0, "A warp's part is a multiple of 16 x 16.");
  using Mma = Mma16x8x16<T>;
  static constexpr int row_blocks = Rows / Mma::m;
  static constexpr int column_blocks = Columns / Mma::n;

  Coordinate origin;  // within the tile
  typename Mma::D sums[row_blocks][column_blocks] = {};

  template <OperandLayout A, OperandLayout B>
  TEGULA_DEVICE void multiply(SharedOperand<A> a, SharedOperand<B> b) {
    TEGULA_UNROLL
    for (int k = 0; k < A.depth; k += Mma::k) {
      typename Mma::A rows[row_blocks];
      TEGULA_UNROLL
      for (int i = 0; i < row_blocks; ++i) rows[i] = a.load_block(origin.row + i * Mma::m, k);

      TEGULA_UNROLL
      for (int j = 0; j < column_blocks; j += 2) {
        const auto two = b.load_block(origin.column + j * Mma::n, k);
        TEGULA_UNROLL
        for (int i = 0; i < row_blocks; ++i) {
          Mma::multiply(sums[i][j], rows[i], {two[0], two[2]});
          Mma::multiply(sums[i][j + 1], rows[i], {two[1], two[3]});
        }
      }
    }
  }

  // Calls visit(coordinate in the tile, Vector<float, N>) for this thread's runs of sums in a row.
  template <class Visit>
  TEGULA_DEVICE void for_each_run(Visit visit) const {
    TEGULA_UNROLL
    for (int i = 0; i < row_blocks; ++i) {
      TEGULA_UNROLL
      for (int index = 0; index < 4; index += 2) {
        const Coordinate at = Mma::d_coordinate(arch::lane_index(), index);
        TEGULA_UNROLL
        for (int j = 0; j < column_blocks; ++j) {
          visit(
              Coordinate{origin.row + i * Mma::m + at.row, origin.column + j * Mma::n + at.column},
              Vector<float, 2>{sums[i][j][index], sums[i][j][index + 1]});
        }
      }
    }
  }
};

}  // namespace tegula::fragment

#endif
