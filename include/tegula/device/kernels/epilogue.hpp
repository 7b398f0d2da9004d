#pragma once

#include <tegula/device/arch/arch.hpp>
#include <tegula/device/core/gemm_params.hpp>

namespace tegula::kernels {

// Turns finished sums into elements of D, which have type T.
template <class T, bool ReadsC>
struct Epilogue {
  using Output = T;

  const OutputParams& params;

  // The position may lie outside D, and the result is then dropped.
  TEGULA_DEVICE float operator()(float sum, int batch, int row, int column) const {
    if constexpr (ReadsC) {
      // Not clamped but masked: when C is D, another block may be writing the nearest element.
      const bool inside = row < params.d.rows && column < params.d.columns;
      const T c = inside ? arch::load_global(params.c.address<const T>(batch, row, column)) : T{};
      return arch::fma(params.alpha, sum, params.beta * c);
    } else {
      return params.alpha * sum;
    }
  }

  // Finishes N sums of one row, from a column that is a multiple of N, and writes those inside D.
  template <int N>
  TEGULA_DEVICE void store(const Vector<float, N>& sums, int batch, int row, int column) const {
    const GlobalMatrix<void>& d = params.d;
    if (row >= d.rows) return;
    Vector<T, N> values;
    TEGULA_UNROLL
    for (int i = 0; i < N; ++i) values[i] = T((*this)(sums[i], batch, row, column + i));

    T* const target = d.address<T>(batch, row, column);
    if (params.aligned && column + N <= d.columns) {
      arch::store_global(reinterpret_cast<Vector<T, N>*>(target), values);
      return;
    }
    TEGULA_UNROLL
    for (int i = 0; i < N; ++i) {
      if (column + i < d.columns) arch::store_global(target + i * d.column_stride, values[i]);
    }
  }
};

}  // namespace tegula::kernels
