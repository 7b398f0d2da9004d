#pragma once

#include <cmath>
#include <random>
#include <string>

#include <gtest/gtest.h>

#include <tegula/tile.hpp>

#include "support/devices.hpp"
#include "support/guarded_matrix.hpp"

namespace tegula::test {

// A batch of matrices between guards. It starts as NaN.
template <class T>
class Tensor {
 public:
  Tensor(Device device, int batch, int rows, int columns, const Placement& placement = {})
      : matrix_(device, data_type_of<T>, batch, rows, columns, placement) {}

  // Multiples of `unit` up to four times it, of which sums and products are exact.
  Tensor& randomize(double unit = 1) {
    static std::mt19937 random;
    return fill([&] { return unit * std::uniform_int_distribution(-4, 4)(random); });
  }

  Tensor& fill(const std::function<double()>& next) {
    matrix_.fill(next);
    values_.clear();
    for (int i = 0; i < view().batch; ++i) values_.push_back(matrix_.values(i));
    return *this;
  }

  // As it was filled.
  double operator()(int batch, int row, int column) const {
    return values_.at(batch).at(row * view().columns + column);
  }

  int columns() const { return static_cast<int>(view().columns); }

  const double* data(int batch) const { return values_[batch].data(); }

  // Its last `Rank` axes.
  template <int Rank>
  tile::tensor_span<T, Rank> span() const {
    const Matrix& m = view();
    const auto last = [](int64_t batch, int64_t row, int64_t column) {
      if constexpr (Rank == 1) return tile::extents{column};
      if constexpr (Rank == 2) return tile::extents{row, column};
      if constexpr (Rank == 3) return tile::extents{batch, row, column};
    };
    return {
        static_cast<T*>(m.data),
        {last(m.batch, m.rows, m.columns), last(m.batch_stride, m.row_stride, m.column_stride)}};
  }

  // Whether each element on the device is expected(batch, row, column), rounded to T, and the
  // guards are whole. The error may be `tolerance` times the larger of that value and `scale`.
  testing::AssertionResult holds(const std::function<double(int, int, int)>& expected,
                                 double tolerance = 0, double scale = 0) {
    matrix_.download();
    for (int batch = 0; batch < view().batch; ++batch) {
      const std::vector<double> values = matrix_.values(batch);
      for (size_t i = 0; i < values.size(); ++i) {
        const int row = static_cast<int>(i / view().columns);
        const int column = static_cast<int>(i % view().columns);
        const double wanted = rounded(expected(batch, row, column), view().type);
        if (values[i] == wanted || (std::isnan(values[i]) && std::isnan(wanted))) continue;
        if (std::abs(values[i] - wanted) <= tolerance * std::max(std::abs(wanted), scale)) continue;
        return testing::AssertionFailure() << "(" << batch << ", " << row << ", " << column
                                           << ") is " << values[i] << ", not " << wanted;
      }
    }
    return testing::AssertionResult(matrix_.guards_are_intact()) << "a guard was overwritten";
  }

 private:
  const Matrix& view() const { return matrix_.view(); }

  GuardedMatrix matrix_;
  std::vector<std::vector<double>> values_;
};

inline constexpr Placement aligned = {};
inline constexpr Placement unaligned = {.pitch_multiple = 1, .padding = 1, .offset = 1};
inline constexpr Placement strided = {.step = -2};
inline constexpr Placement by_columns = {.column_major = true};

inline uint32_t blocks_for(int extent, int tile_extent) {
  return detail::ceil_div(extent, tile_extent);
}

// The sum of term(0) to term(count - 1).
inline double sum_of(int count, const std::function<double(int)>& term) {
  double sum = 0;
  for (int i = 0; i < count; ++i) sum += term(i);
  return sum;
}

// An element of a * b.
template <class T>
double dot(const Tensor<T>& a, const Tensor<T>& b, int batch, int row, int column) {
  const int depth = a.columns();
  const int pitch = b.columns();
  const double* left = a.data(batch) + row * depth;
  const double* right = b.data(batch) + column;
  double sum = 0;
  for (int k = 0; k < depth; ++k) sum += left[k] * right[k * pitch];
  return sum;
}

class TileTest : public OnDevice {
 protected:
  tile::Kernel compile(const std::string& path, const std::string& function,
                       int cluster = 1) const {
    return {device(), Program::from_file(path, {"TEGULA_TILE_CLUSTER=" + std::to_string(cluster)}),
            function};
  }
};

}  // namespace tegula::test
