// The loops of the CPU's product, with each instruction set that this processor has.
#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <vector>

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "backends/cpu/dense.hpp"

namespace tegula::test {
namespace {

using backends::cpu::Dense;
using backends::cpu::InstructionSet;

// Small integers, with NaNs between the lines.
template <class T>
struct Stored {
  std::vector<T> memory;
  Dense<T> view;

  Stored(int64_t batch, int64_t rows, int64_t columns, std::mt19937& random) {
    const bool by_rows = random() % 2 == 0;
    const int64_t pitch = (by_rows ? columns : rows) + static_cast<int64_t>(random() % 3);
    const int64_t size = pitch * (by_rows ? rows : columns);
    memory.assign(batch * size, NAN);
    view = {memory.data(),
            rows,
            columns,
            by_rows && rows > 1 ? pitch : 1,
            !by_rows && columns > 1 ? pitch : 1,
            size};
    for (int64_t i = 0; i < batch * rows * columns; ++i)
      at(i / columns / rows, i / columns % rows, i % columns) = static_cast<T>(random() % 7) - 3;
  }

  T& at(int64_t entry, int64_t row, int64_t column) {
    return (&view(row, column))[entry * view.batch_stride];
  }

  Dense<const T> input() const {
    return {view.data,       view.rows,          view.columns,
            view.row_stride, view.column_stride, view.batch_stride};
  }
};

class CpuDense : public testing::TestWithParam<InstructionSet> {
 protected:
  void SetUp() override {
    if (!has(GetParam())) GTEST_SKIP() << "this processor lacks the instructions";
  }

  template <class T>
  void expect_exact(int64_t m, int64_t n, int64_t k) {
    const int64_t batch = 1 + static_cast<int64_t>(random_() % 2);
    const bool adds = random_() % 2 == 0;
    Stored<T> a(batch, m, k, random_);
    Stored<T> b(batch, k, n, random_);
    Stored<T> d(batch, m, n, random_);
    // It must not meet a zero that stands in for a lane.
    a.at(0, 0, static_cast<int64_t>(random_() % k)) = INFINITY;
    Stored<T> expected = d;
    expected.view.data = expected.memory.data();
    for (int64_t i = 0; i < batch * m * n; ++i) {
      const auto [entry, row, column] = std::array{i / n / m, i / n % m, i % n};
      T& sum = expected.at(entry, row, column);
      if (!adds) sum = 0;
      for (int64_t j = 0; j < k; ++j) sum += a.at(entry, row, j) * b.at(entry, j, column);
    }
    backends::cpu::multiply<T>({a.input(), b.input(), d.view, adds, batch}, GetParam());
    EXPECT_TRUE(std::ranges::equal(d.memory, expected.memory, [](T x, T y) {
      return x == y || (std::isnan(x) && std::isnan(y));
    })) << fmt::format("{} x {} x {} of {} bytes", m, n, k, sizeof(T));
  }

  // As likely below 10 as between 10 and 100.
  int64_t side_up_to(double most) {
    return static_cast<int64_t>(std::pow(most + 1, std::uniform_real_distribution<>()(random_)));
  }

 private:
  std::mt19937 random_;
};

INSTANTIATE_TEST_SUITE_P(, CpuDense,
                         testing::Values(InstructionSet::baseline, InstructionSet::avx2,
                                         InstructionSet::avx512));

TEST_P(CpuDense, SmallProductsAreExactAndTouchNothingElse) {
  for (int i = 0; i < 5000 && !HasFailure(); ++i) {
    const std::array sides = {side_up_to(110), side_up_to(110), side_up_to(70)};
    expect_exact<float>(sides[0], sides[1], sides[2]);
    expect_exact<double>(sides[0], sides[1], sides[2]);
  }
}

TEST_P(CpuDense, SoAreThoseOfManySlabs) {
  for (int i = 0; i < 300 && !HasFailure();) {
    const std::array sides = {side_up_to(9000), side_up_to(9000), side_up_to(20000)};
    const int64_t work = sides[0] * sides[1] * sides[2];
    if (work < 20'000 || work > 1'500'000) continue;
    ++i % 2 == 0 ? expect_exact<float>(sides[0], sides[1], sides[2])
                 : expect_exact<double>(sides[0], sides[1], sides[2]);
  }
}

TEST_P(CpuDense, SoAreThoseOfOneLongRow) {
  for (int i = 0; i < 300 && !HasFailure(); ++i) {
    expect_exact<float>(1, 128 + i, side_up_to(70));
    expect_exact<double>(64 + i, 1, side_up_to(70));
  }
}

TEST_P(CpuDense, SoAreThoseThatEigenPacks) {
  for (int i = 0; i < 6; ++i) expect_exact<double>(97, 101, 1100);
  expect_exact<float>(101, 97, 2100);
}

}  // namespace
}  // namespace tegula::test
