// What the host and the device share to check a product: the reference, the comparison, and the
// parameters of the kernels in kernels/checking.hpp. None of it is shared with the GEMM's kernels.
#pragma once

#include <tegula/device/kernels/check/epilogue.hpp>

namespace tegula::detail::checking {

inline constexpr int block_threads = 256;

// A block of the reference kernel computes a square of D, from slices of K this deep.
inline constexpr int reference_tile = 64;
inline constexpr int reference_depth = 16;
// The odd length spreads the writes of a K-major operand over the banks.
inline constexpr int reference_row_bytes = (reference_tile + 1) * sizeof(double);
inline constexpr int reference_slice_bytes = reference_depth * reference_row_bytes;

// A, or the transpose of B: its columns run along K.
struct Operand {
  static constexpr int scale_block = 128;

  View values;
  View scales;  // if it has data
  bool scales_each_line;

  TEGULA_HOST_DEVICE double at(int64_t entry, int64_t line, int64_t k) const {
    const double value = values.at(entry, line, k);
    if (scales.data == nullptr) return value;
    return value * scales.at(entry, scales_each_line ? line : line / scale_block, k / scale_block);
  }
};

struct Range {
  int64_t begin;
  int64_t end;

  TEGULA_HOST_DEVICE int64_t size() const { return end - begin; }
};

// sums = A * B, plus C if there is one, in f64. The ranges are the whole product, or one group.
struct ReferenceParams {
  Operand a;
  Operand b;
  View c;
  View sums;
  Range entries;
  Range rows;
  Range columns;
  Range depth;

  TEGULA_HOST_DEVICE int64_t tiles() const {
    return entries.size() * ceil_div(rows.size(), reference_tile) *
           ceil_div(columns.size(), reference_tile);
  }

  TEGULA_HOST_DEVICE void write(int64_t entry, int64_t row, int64_t column, double sum) const {
    if (c.data != nullptr) sum += c.at(entry, row, column);
    static_cast<double*>(sums.data)[sums.offset(entry, row, column)] = sum;
  }
};

struct Mismatch {
  int64_t index;
  double value;
  double expected;
  double bound;
};

// What a comparison of some elements found.
struct Tally {
  int64_t checked = 0;
  int64_t wrong = 0;
  Mismatch first = {};  // of the lowest index, if any is wrong
  double squared_error = 0;
  double squared_expected = 0;

  TEGULA_HOST_DEVICE void add(const Tally& other) {
    if (other.wrong > 0 && (wrong == 0 || other.first.index < first.index)) first = other.first;
    checked += other.checked;
    wrong += other.wrong;
    squared_error += other.squared_error;
    squared_expected += other.squared_expected;
  }
};

// What storing a value in a type does to it.
struct Rounding {
  double relative;
  double absolute;  // among the subnormal numbers
  double largest;

  // All values past the largest count as one, whether the type saturates or overflows.
  TEGULA_HOST_DEVICE double clamped(double x) const {
    return x > largest ? largest : x < -largest ? -largest : x;
  }
};

// Compares an output with the formula of the reference's sums, which are packed and row-major.
struct CompareParams {
  View output;
  int64_t batch;
  int64_t m;
  int64_t n;
  const double* sums;
  const double* gate_sums;        // or null
  const int32_t* groups_of_rows;  // null unless the groups are along M
  double sum_error;
  Formula formula;
  Rounding rounding;
  Tally* block_tallies;

  TEGULA_DEVICE Bounded accumulator(const double* values, int64_t index) const {
    if (values == nullptr) return {};
    return {values[index], sum_error + formula.roundoff * magnitude(values[index])};
  }

  // Compares every `step`th element from `first` on, in the order of the sums.
  TEGULA_DEVICE Tally compare(int64_t first, int64_t step) const {
    constexpr double unbounded = 0x1p1000;
    Tally tally;
    for (int64_t index = first; index < batch * m * n; index += step) {
      const int64_t line = index / n;
      const int64_t row = line % m;
      const int64_t column = index % n;
      const int64_t entry = groups_of_rows != nullptr ? groups_of_rows[row] : line / m;
      const Bounded exact = formula.evaluate(accumulator(sums, index),
                                             accumulator(gate_sums, index), entry, row, column);
      const double expected = rounding.clamped(exact.value);
      const double bound =
          exact.error + rounding.relative * (magnitude(expected) + exact.error) + rounding.absolute;
      const double value = rounding.clamped(output.at(entry, row, column));
      const double error = magnitude(value - expected);
      // Each comparison is false for a NaN.
      const bool is_right = error <= bound || !(bound < unbounded);
      tally.add({1,
                 is_right ? 0 : 1,
                 {index, value, expected, bound},
                 error * error,
                 expected * expected});
    }
    return tally;
  }
};

}  // namespace tegula::detail::checking
