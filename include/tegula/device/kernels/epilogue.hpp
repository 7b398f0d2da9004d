#pragma once

#include <tegula/device/core/data_type.hpp>
#include <tegula/device/kernels/epilogue_math.hpp>
#include <tegula/device/pipeline/scheduler.hpp>

namespace tegula::kernels {

// What a formula may read for one element of D, whose type is T. The host writes each formula as a
// struct that derives from this one, and has `Value operator()(Value acc) const`.
template <class T>
struct FormulaInputs {
  using Value = Scaled<T>;

  const EpilogueParams& params;
  int batch;
  Coordinate at;

  TEGULA_DEVICE Value scalar(int slot) const {
    if constexpr (detail::is_same<Value, double>) {
      return params.wide_scalars[slot];
    } else {
      return params.scalars[slot];
    }
  }

  template <DataType Type>
  TEGULA_DEVICE Value per_tensor(int slot) const {
    return load<Element<Type>>(slot, 0);
  }

  // These two are contiguous. The host passes any other vector as a matrix with one stride of 0.

  template <DataType Type>
  TEGULA_DEVICE Value per_row(int slot) const {
    return load<Element<Type>>(slot, at.row);
  }

  template <DataType Type>
  TEGULA_DEVICE Value per_column(int slot) const {
    return load<Element<Type>>(slot, at.column);
  }

  template <DataType Type>
  TEGULA_DEVICE Value matrix(int slot) const {
    const GlobalMatrix<const void>& tensor = params.tensors[slot];
    return load<Element<Type>>(slot, at.row * tensor.row_stride + at.column * tensor.column_stride);
  }

  template <class Stored>
  TEGULA_DEVICE Value load(int slot, int64_t index) const {
    const GlobalMatrix<const void>& tensor = params.tensors[slot];
    return static_cast<Value>(arch::load_global(tensor.address<const Stored>(batch, 0, 0) + index));
  }
};

// Turns finished sums into elements of D, which have type T.
template <class T, bool ReadsC, class Sum = float, class Formula = void>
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
                        [&](Sum sum, T c, int batch, int row, int column) {
                          return finish(sum, c, batch, {row, column});
                        });
    } else {
      staged.store(accumulator, tile, [&](Sum sum, int batch, int row, int column) {
        return finish(sum, {}, batch, {row, column});
      });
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
      values[i] = T(
          finish(static_cast<Sum>(sums[i]),
                 reads ? arch::load_global(params.c.address<const T>(batch, row, column + i)) : T{},
                 batch, {row, column + i}));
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

  TEGULA_DEVICE Scaled<T> finish(Sum sum, T c, int batch, Coordinate at) const {
    if constexpr (detail::is_same<Formula, void>) {
      return scaled(sum, c);
    } else {
      // What lies outside D is not stored, but must not be read from outside the tensors.
      at = {detail::min(at.row, params.d.rows - 1), detail::min(at.column, params.d.columns - 1)};
      return Formula{{*extra, batch, at}}(scaled(sum, c));
    }
  }

  TEGULA_DEVICE Scaled<T> scaled(Sum sum, T c) const {
    if constexpr (detail::is_same<Scaled<T>, float>) {
      return scale<ReadsC, float>(params.alpha, static_cast<float>(sum), params.beta, c);
    } else {
      return scale<ReadsC>(static_cast<T>(extra->alpha), sum, static_cast<T>(extra->beta), c);
    }
  }
};

}  // namespace tegula::kernels
