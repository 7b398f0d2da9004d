#pragma once

#include <tegula/device/kernels/epilogue_math.hpp>
#include <tegula/device/pipeline/scheduler.hpp>

namespace tegula::kernels {

// Turns finished sums into elements of D, which have type T.
template <class T, bool ReadsC, class Sum = float>
struct Epilogue {
  using Output = T;
  // What the parts of a split sum are added in. Unsigned integers may wrap around.
  using Part = detail::conditional<detail::is_same<Sum, int32_t>, uint32_t, Sum>;

  const OutputParams& params;
  const EpilogueParams* extra;

  // For a pipeline::StagedStore.
  template <class Staged, class Accumulator>
  TEGULA_DEVICE void store_tile(Staged& staged, const Accumulator& accumulator,
                                pipeline::TileOrigin tile) const {
    if constexpr (ReadsC) {
      staged.store_with(accumulator, tile, params.c, params.c_is_aligned,
                        [&](Sum sum, T c, int, int, int) { return finish(sum, c); });
    } else {
      staged.store(accumulator, tile, [&](Sum sum, int, int, int) { return finish(sum, {}); });
    }
  }

  // Finishes N sums of one row, from a column that is a multiple of N, and writes those inside D.
  template <class SumOrPart, int N>
  TEGULA_DEVICE void store(const Vector<SumOrPart, N>& sums, int batch, int row, int column) const {
    const GlobalMatrix<void>& d = params.d;
    if (row >= d.rows) return;
    Vector<T, N> values;
    TEGULA_UNROLL
    for (int i = 0; i < N; ++i) {
      const bool reads = ReadsC && column + i < d.columns;
      values[i] = T(finish(
          static_cast<Sum>(sums[i]),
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

  TEGULA_DEVICE auto finish(Sum sum, T c) const {
    if constexpr (detail::is_same<Scaled<T>, float>) {
      return scale<ReadsC, float>(params.alpha, static_cast<float>(sum), params.beta, c);
    } else {
      return scale<ReadsC>(static_cast<T>(extra->alpha), sum, static_cast<T>(extra->beta), c);
    }
  }
};

}  // namespace tegula::kernels
