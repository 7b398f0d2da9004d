// The parameters of the kernels that route tokens to experts, and add up their results.
#pragma once

#include <tegula/device/arch/convert.hpp>
#include <tegula/device/core/data_type.hpp>
#include <tegula/device/core/divisor.hpp>
#include <tegula/device/core/global_matrix.hpp>

namespace tegula::kernels {

struct RouteParams {
  static constexpr int threads = 1024;

  GlobalMatrix<const void> choices;
  int count;  // of choices
  int experts;
  int32_t* offsets;
  int32_t* rows;
  int32_t* sources;
  int32_t* tokens;
  detail::Divisor k = static_cast<uint32_t>(choices.columns);

  // Those of no expert come last, as if there were one more.
  TEGULA_HOST_DEVICE int expert_of(int choice) const {
    const uint32_t token = k.divide(choice);
    return static_cast<int>(detail::min<uint32_t>(
        *choices.address<const int32_t>(0, token, choice - token * k), experts));
  }

  TEGULA_HOST_DEVICE void place(int choice, int expert, int row) const {
    const bool is_used = expert < experts;
    rows[choice] = is_used ? row : -1;
    sources[row] = is_used ? choice : -1;
    tokens[row] = is_used ? static_cast<int>(k.divide(choice)) : -1;
  }
};

struct SumRowsParams {
  static constexpr int threads = 256;

  GlobalMatrix<const void> x;
  GlobalMatrix<const void> indices;
  GlobalMatrix<const void> weights;
  GlobalMatrix<void> d;
  // The blocks take the columns a slab at a time, so that rows which are used again are still in
  // L2.
  int sharers = 1;  // the threads of a row in one slab
  uint32_t blocks_per_slab = 1;

  // A thread has so many loads in flight: of as many rows of x, or of one if there is no sum.
  static constexpr int loads = 4;

  // `Spread` runs of `Width` adjacent elements of a row of d, which lie `pitch` apart. If a run has
  // several, they are aligned. Weight is void if there are none.
  template <class T, class Weight, int Width, int Spread>
  TEGULA_HOST_DEVICE void sum(int row, int64_t column, int64_t pitch) const {
    using Sum = detail::conditional<detail::is_same<T, double>, double, float>;
    using Run = Vector<T, Width>;
    constexpr int depth = loads / Spread;
    Sum sums[Spread][Width] = {};
    for (int first = 0; first < indices.columns && x.rows > 0; first += depth) {
      // What does not count is loaded too, from where it is safe. A branch would part the loads.
      uint32_t sources[depth];
      Sum factors[depth];
      TEGULA_UNROLL
      for (int i = 0; i < depth; ++i) {
        const int j = detail::min(first + i, indices.columns - 1);
        sources[i] = *indices.address<const int32_t>(0, row, j);
        factors[i] = 1;
        if constexpr (!detail::is_same<Weight, void>)
          factors[i] = static_cast<Sum>(*weights.address<const Weight>(0, row, j));
      }
      const auto height = static_cast<uint32_t>(x.rows);
      Run runs[loads];
      TEGULA_UNROLL
      for (int i = 0; i < loads; ++i) {
        const int64_t at = detail::min<int64_t>(column + i % Spread * pitch, d.columns - Width);
        runs[i] = *reinterpret_cast<const Run*>(
            x.address<const T>(0, detail::min(sources[i / Spread], height - 1), at));
      }
      TEGULA_UNROLL
      for (int i = 0; i < loads * Width; ++i) {
        Sum& sum = sums[i / Width % Spread][i % Width];
        const int term = i / Width / Spread;
        const Sum next =
            arch::fma(static_cast<Sum>(runs[i / Width][i % Width]), factors[term], sum);
        sum = first + term < indices.columns && sources[term] < height ? next : sum;
      }
    }
    TEGULA_UNROLL
    for (int own = 0; own < Spread; ++own) {
      if (const int64_t at = column + own * pitch; at < d.columns)
        *reinterpret_cast<Run*>(d.address<T>(0, row, at)) = rounded<T>(sums[own]);
    }
  }

 private:
  template <class T, class Sum, int Width>
  TEGULA_HOST_DEVICE static Vector<T, Width> rounded(const Sum (&sums)[Width]) {
    if constexpr (sizeof(T) == 2 && Width > 1) {
      Vector<uint32_t, Width / 2> pairs;
      TEGULA_UNROLL
      for (int i = 0; i < Width; i += 2) pairs[i / 2] = arch::pack<T>(sums[i], sums[i + 1]);
      return detail::bit_cast<Vector<T, Width>>(pairs);
    } else {
      Vector<T, Width> run;
      TEGULA_UNROLL
      for (int i = 0; i < Width; ++i) run[i] = sums[i];
      return run;
    }
  }
};

}  // namespace tegula::kernels
