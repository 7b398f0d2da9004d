#pragma once

#include <tegula/device/pipeline/scheduler.hpp>

namespace tegula::kernels {

// Turns finished sums into elements of D, which have type T.
template <class T, bool ReadsC>
struct Epilogue {
  using Output = T;

  const OutputParams& params;

  // For a pipeline::StagedStore.
  template <class Staged, class Accumulator>
  TEGULA_DEVICE void store_tile(Staged& staged, const Accumulator& accumulator,
                                pipeline::TileOrigin tile) const {
    if constexpr (ReadsC) {
      staged.store_with(accumulator, tile, params.c, params.c_is_aligned,
                        [&](float sum, T c) { return finish(sum, c); });
    } else {
      staged.store(accumulator, tile, [&](float sum, int, int, int) { return finish(sum, {}); });
    }
  }

  // Finishes N sums of one row, from a column that is a multiple of N, and writes those inside D.
  template <int N>
  TEGULA_DEVICE void store(const Vector<float, N>& sums, int batch, int row, int column) const {
    const GlobalMatrix<void>& d = params.d;
    if (row >= d.rows) return;
    Vector<T, N> values;
    TEGULA_UNROLL
    for (int i = 0; i < N; ++i) {
      const bool reads = ReadsC && column + i < d.columns;
      values[i] = T(finish(
          sums[i],
          reads ? arch::load_global(params.c.address<const T>(batch, row, column + i)) : T{}));
    }

    T* const target = d.address<T>(batch, row, column);
    if (params.d_is_aligned && column + N <= d.columns) {
      arch::store_global(reinterpret_cast<Vector<T, N>*>(target), values);
      return;
    }
    TEGULA_UNROLL
    for (int i = 0; i < N; ++i) {
      if (column + i < d.columns) arch::store_global(target + i * d.column_stride, values[i]);
    }
  }

  TEGULA_DEVICE float finish(float sum, T c) const {
    return ReadsC ? arch::fma(params.alpha, sum, params.beta * c) : params.alpha * sum;
  }
};

}  // namespace tegula::kernels
