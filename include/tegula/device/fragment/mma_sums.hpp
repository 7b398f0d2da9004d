#pragma once

#include <tegula/device/fragment/mma_sync.hpp>

#ifndef TEGULA_AMD

namespace tegula::fragment {

// The sums of one warp's Rows x Columns part of a tile, as mma.sync holds them.
template <class T, int Rows, int Columns>
struct MmaSums {
  static_assert(Rows % 16 == 0 && Columns % 16 == 0, "A warp's part is a multiple of 16 x 16.");
  using Mma = MmaSync<detail::LeftOf<T>, 16, 8 * per_register<T>, detail::RightOf<T>>;
  static constexpr int row_blocks = Rows / Mma::m;
  static constexpr int column_blocks = Columns / Mma::n;

  Coordinate origin;  // within the tile
  typename Mma::D sums[row_blocks][column_blocks] = {};

  // Calls visit(coordinate in the tile, Vector<SumOf<T>, N>) for this thread's runs of sums in a
  // row.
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
              Vector<SumOf<T>, 2>{sums[i][j][index], sums[i][j][index + 1]});
        }
      }
    }
  }
};

}  // namespace tegula::fragment

#endif
