// The parameters of the kernels that route tokens to experts, and add up their results.
#pragma once

#include <tegula/device/arch/convert.hpp>
#include <tegula/device/core/data_type.hpp>
#include <tegula/device/core/global_matrix.hpp>

namespace tegula::kernels {

struct RouteParams {
  static constexpr int threads = 512;

  GlobalMatrix<const void> choices;
  int count;  // of choices
  int experts;
  int32_t* offsets;
  int32_t* rows;
  int32_t* sources;
  int32_t* tokens;

  // Those of no expert come last, as if there were one more.
  TEGULA_HOST_DEVICE int expert_of(int choice) const {
    const int k = choices.columns;
    // Most lie evenly, which spares a division.
    const int token = choices.row_stride == k * choices.column_stride ? 0 : choice / k;
    return static_cast<int>(detail::min<uint32_t>(
        *choices.address<const int32_t>(0, token, choice - token * k), experts));
  }

  TEGULA_HOST_DEVICE void place(int choice, int expert, int row) const {
    const bool is_used = expert < experts;
    rows[choice] = is_used ? row : -1;
    sources[row] = is_used ? choice : -1;
    tokens[row] = is_used ? choice / choices.columns : -1;
  }
};

struct SumRowsParams {
  static constexpr int threads = 256;

  GlobalMatrix<const void> x;
  GlobalMatrix<const void> indices;
  GlobalMatrix<const void> weights;
  GlobalMatrix<void> d;

  // `Width` adjacent elements of a row of d. If there are several, they are aligned. Weight is void
  // if there are none.
  template <class T, class Weight, int Width>
  TEGULA_HOST_DEVICE void sum(int row, int column) const {
    using Sum = detail::conditional<detail::is_same<T, double>, double, float>;
    using Run = Vector<T, Width>;
    // So many loads are in flight at once.
    constexpr int batch = 4;
    Sum sums[Width] = {};
    for (int first = 0; first < indices.columns; first += batch) {
      Run runs[batch] = {};
      Sum factors[batch] = {};
      TEGULA_UNROLL
      for (int i = 0; i < batch; ++i) {
        const int j = first + i;
        const int index = j < indices.columns ? *indices.address<const int32_t>(0, row, j) : -1;
        if (index < 0 || index >= x.rows) continue;
        runs[i] = *reinterpret_cast<const Run*>(x.address<const T>(0, index, column));
        factors[i] = 1;
        if constexpr (!detail::is_same<Weight, void>)
          factors[i] = static_cast<Sum>(*weights.address<const Weight>(0, row, j));
      }
      TEGULA_UNROLL
      for (int i = 0; i < batch * Width; ++i) {
        sums[i % Width] = arch::fma(static_cast<Sum>(runs[i / Width][i % Width]),
                                    factors[i / Width], sums[i % Width]);
      }
    }
    Run result;
    TEGULA_UNROLL
    for (int i = 0; i < Width; ++i) result[i] = sums[i];
    *reinterpret_cast<Run*>(d.address<T>(0, row, column)) = result;
  }
};

}  // namespace tegula::kernels
