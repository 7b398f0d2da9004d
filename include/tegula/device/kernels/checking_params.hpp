// What the host and the device share to check a product: test data, the comparison, and the
// parameters of the kernels in kernels/checking.hpp. None of it is shared with the GEMM's kernels.
#pragma once

#include <tegula/device/arch/convert.hpp>
#include <tegula/device/core/data_type.hpp>

namespace tegula::detail::checking {

inline constexpr int block_threads = 256;

// A block of the reference kernel computes a square of D, from slices of K this deep.
inline constexpr int reference_tile = 64;
inline constexpr int reference_depth = 16;
// The odd length spreads the writes of a K-major operand over the banks.
inline constexpr int reference_row_bytes = (reference_tile + 1) * sizeof(double);
inline constexpr int reference_slice_bytes = reference_depth * reference_row_bytes;

TEGULA_HOST_DEVICE constexpr bool is_integer(DataType type) {
  return type == DataType::i8 || type == DataType::i32;
}

struct View {
  void* data;
  DataType type;
  int64_t batch_stride;
  int64_t row_stride;
  int64_t column_stride;

  TEGULA_HOST_DEVICE int64_t offset(int64_t entry, int64_t row, int64_t column) const {
    return entry * batch_stride + row * row_stride + column * column_stride;
  }

  TEGULA_HOST_DEVICE double at(int64_t entry, int64_t row, int64_t column) const {
    const int64_t index = offset(entry, row, column);
    return with_element(type, [&]<class T>(T) -> double { return static_cast<T*>(data)[index]; });
  }
};

// No test value is larger than this many standard deviations.
inline constexpr int largest_normal = 6;

// A value of mean 0 and variance 1: twelve uniform ones added up, which is normal in all but its
// far tails, and needs no math library. Each comes from the SplitMix64 generator.
TEGULA_HOST_DEVICE constexpr double normal_value(uint64_t seed, int64_t index) {
  constexpr int terms = 2 * largest_normal;
  uint64_t sum = 0;
  for (int term = 0; term < terms; ++term) {
    uint64_t bits = ((seed << 56) + index * terms + term) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    sum += (bits ^ bits >> 31) >> 11;
  }
  return static_cast<double>(sum) * 0x1p-53 - largest_normal;
}

// Writes the same `count` values to each of `copies` arrays.
struct FillParams {
  void* data;
  DataType type;
  int64_t count;
  int copies;
  int64_t copy_stride;  // in elements
  uint64_t seed;

  TEGULA_HOST_DEVICE void write(int64_t index) const {
    constexpr double integer_scale = 127 / largest_normal;  // NOLINT(bugprone-integer-division)
    const double value = normal_value(seed, index) * (is_integer(type) ? integer_scale : 1);
    with_element(type, [&]<class T>(T) {
      const auto element = static_cast<T>(value);
      for (int copy = 0; copy < copies; ++copy) {
        static_cast<T*>(data)[copy * copy_stride + index] = element;
      }
    });
  }
};

// Sets every bit, which is a NaN in each floating-point type.
struct PoisonParams {
  Vector<uint32_t, 4>* data;
  int64_t count;

  TEGULA_HOST_DEVICE void write(int64_t index) const { data[index] = {{~0U, ~0U, ~0U, ~0U}}; }
};

// expected = A * B, plus C if there is one: packed, row-major, and summed in f64.
struct ReferenceParams {
  View a;
  View b;
  View c;
  double* expected;
  int64_t batch;
  int64_t m;
  int64_t n;
  int64_t k;

  TEGULA_HOST_DEVICE void write(int64_t entry, int64_t row, int64_t column, double sum) const {
    if (c.data != nullptr) sum += c.at(entry, row, column);
    expected[(entry * m + row) * n + column] = sum;
  }
};

// What a comparison of some elements found.
struct Tally {
  int64_t checked = 0;
  int64_t wrong = 0;
  // The wrong element of the lowest index, if there is one.
  int64_t first_index = 0;
  double first_value = 0;
  double first_expected = 0;
  double first_bound = 0;

  TEGULA_HOST_DEVICE void add(const Tally& other) {
    const int64_t all_checked = checked + other.checked;
    const int64_t all_wrong = wrong + other.wrong;
    if (other.wrong > 0 && (wrong == 0 || other.first_index < first_index)) *this = other;
    checked = all_checked;
    wrong = all_wrong;
  }
};

// An element is right within `absolute` + `relative` * |expected|.
struct CompareParams {
  View d;
  const double* expected;
  int64_t batch;
  int64_t m;
  int64_t n;
  double absolute;
  double relative;
  Tally* block_tallies;

  // Compares every `step`th element from `first` on, in the order of `expected`.
  TEGULA_HOST_DEVICE Tally compare(int64_t first, int64_t step) const {
    Tally tally;
    for (int64_t index = first; index < batch * m * n; index += step) {
      const int64_t line = index / n;
      const double value = d.at(line / m, line % m, index % n);
      const double wanted = expected[index];
      const double bound = absolute + relative * max(wanted, -wanted);
      // Both are false for a NaN.
      const bool is_right = value - wanted <= bound && wanted - value <= bound;
      tally.add({1, is_right ? 0 : 1, index, value, wanted, bound});
    }
    return tally;
  }
};

}  // namespace tegula::detail::checking
