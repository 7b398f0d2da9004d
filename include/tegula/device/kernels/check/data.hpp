// The data that products are checked and timed on, the same on the host and on a device.
#pragma once

#include <tegula/device/arch/convert.hpp>
#include <tegula/device/core/data_type.hpp>

namespace tegula::detail::checking {

TEGULA_HOST_DEVICE constexpr bool is_integer(DataType type) {
  return type == DataType::i8 || type == DataType::i32 || type == DataType::u8;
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

// From 0 to 1, by the SplitMix64 generator.
TEGULA_HOST_DEVICE constexpr double uniform_value(uint64_t seed, int64_t index) {
  uint64_t bits = ((seed << 56) + index) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return static_cast<double>((bits ^ bits >> 31) >> 11) * 0x1p-53;
}

// No test value is larger than this many standard deviations.
inline constexpr int largest_normal = 6;
inline constexpr int integer_deviation = 127 / largest_normal;

// A value of mean 0 and variance 1: twelve uniform ones added up, which is normal in all but its
// far tails, and needs no math library.
TEGULA_HOST_DEVICE constexpr double normal_value(uint64_t seed, int64_t index) {
  constexpr int terms = 2 * largest_normal;
  double sum = 0;
  for (int term = 0; term < terms; ++term) sum += uniform_value(seed, index * terms + term);
  return sum - largest_normal;
}

// Writes the same `count` values to each of `copies` arrays.
struct FillParams {
  void* data;
  DataType type;
  int64_t count;
  int copies;
  int64_t copy_stride;  // in elements
  uint64_t seed;
  // Scales are from 1/4 to 1, so that they differ plainly and make no sum larger.
  bool are_scales;

  TEGULA_HOST_DEVICE void write(int64_t index) const {
    const double value =
        are_scales ? (1 + 3 * uniform_value(seed, index)) / 4
                   : normal_value(seed, index) * (is_integer(type) ? integer_deviation : 1);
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

}  // namespace tegula::detail::checking
