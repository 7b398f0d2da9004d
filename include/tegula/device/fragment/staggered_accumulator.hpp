#pragma once

#include <tegula/device/fragment/warp_accumulator.hpp>

#ifndef TEGULA_AMD

namespace tegula::fragment {

// A WarpAccumulator whose products run one block of K behind its loads. The last block of each
// multiply() waits for the next one, so that the tensor cores have work while its first operands
// load. Call finish() before reading the sums.
template <class T, int Rows, int Columns>
struct StaggeredAccumulator : WarpAccumulator<T, Rows, Columns> {
  using Base = WarpAccumulator<T, Rows, Columns>;
  using Base::column_blocks, Base::origin, Base::row_blocks, Base::sums;
  using typename Base::Mma;

  Vector<typename Mma::A, row_blocks> rows = {};
  Vector<uint32_t, 4> column_pairs[column_blocks / 2] = {};

  // Calls pause(n) after n blocks of K have been loaded.
  template <OperandLayout A, OperandLayout B, class Pause>
  TEGULA_DEVICE void multiply(SharedOperand<A> a, SharedOperand<B> b, Pause pause) {
    TEGULA_UNROLL
    for (int k = 0; k < A.depth; k += Mma::k) {
      Vector<typename Mma::A, row_blocks> next_rows;
      TEGULA_UNROLL
      for (int i = 0; i < row_blocks; ++i)
        next_rows[i] = Base::template load_block<false>(a, origin.row, i * Mma::m, k);
      // B's registers are loaded again as soon as they are free, so only A needs two sets.
      TEGULA_UNROLL
      for (int j = 0; j < column_blocks; j += 2) {
        add_pair(j);
        column_pairs[j / 2] = Base::template load_block<true>(b, origin.column, j * Mma::n, k);
      }
      rows = next_rows;
      pause(k / Mma::k + 1);
    }
  }

  TEGULA_DEVICE void finish() {
    TEGULA_UNROLL
    for (int j = 0; j < column_blocks; j += 2) add_pair(j);
  }

  TEGULA_DEVICE void add_pair(int j) {
    const Vector<uint32_t, 4>& two = column_pairs[j / 2];
    TEGULA_UNROLL
    for (int n = 0; n < 2 * row_blocks; ++n) {
      const int half = n / row_blocks;
      Mma::multiply(sums[n % row_blocks][j + half], rows[n % row_blocks],
                    {two[2 * half], two[2 * half + 1]});
    }
  }
};

}  // namespace tegula::fragment

#else

namespace tegula::fragment {

template <class T, int Rows, int Columns>
struct StaggeredAccumulator;

}

#endif
