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

  struct Operands {
    typename Mma::A rows[row_blocks];
    Vector<uint32_t, 4> columns[column_blocks / 2];
  };

  Operands loaded = {};

  // Calls pause(n) after n blocks of K have been loaded.
  template <OperandLayout A, OperandLayout B, class Pause>
  TEGULA_DEVICE void multiply(SharedOperand<A> a, SharedOperand<B> b, Pause pause) {
    TEGULA_UNROLL
    for (int k = 0; k < A.depth; k += Mma::k) {
      Operands next;
      TEGULA_UNROLL
      for (int i = 0; i < row_blocks; ++i)
        next.rows[i] = Base::template load_block<false>(a, origin.row, i * Mma::m, k);
      TEGULA_UNROLL
      for (int j = 0; j < column_blocks; j += 2)
        next.columns[j / 2] = Base::template load_block<true>(b, origin.column, j * Mma::n, k);
      finish();
      loaded = next;
      pause(k / Mma::k + 1);
    }
  }

  TEGULA_DEVICE void finish() {
    TEGULA_UNROLL
    for (int j = 0; j < column_blocks; ++j) {
      const Vector<uint32_t, 4>& two = loaded.columns[j / 2];
      TEGULA_UNROLL
      for (int i = 0; i < row_blocks; ++i)
        Mma::multiply(sums[i][j], loaded.rows[i], {two[j % 2 * 2], two[j % 2 * 2 + 1]});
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
