// Routing tokens to experts, and adding up rows.
#include <tegula/error.hpp>
#include <tegula/experts.hpp>

#include <algorithm>
#include <numeric>
#include <random>

#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/runtime_fixtures.hpp"

namespace tegula::test {
namespace {

class Experts : public OnDevice {};

TEGULA_TEST_ON(Experts, "cpu", "emulated:sm_90a", "emulated:gfx942", "cuda:0");

TEST_P(Experts, RouteIsAStableSortThatLeavesOutChoicesOfNoExpert) {
  constexpr int experts = 5;
  constexpr int k = 3;
  std::mt19937 random;
  for (const auto& [tokens, pitch] : {std::pair{0, k}, {1, k}, {77, 7}, {6100, k}}) {
    std::vector<int32_t> stored(static_cast<size_t>(tokens) * pitch);
    for (int32_t& expert : stored) expert = std::array{0, 0, 1, 3, 4, 4, 5, -1}.at(random() % 8);
    const int count = tokens * k;
    const Buffer<int32_t> choices(device(), stored);
    const Buffer<int32_t> offsets(device(), experts);
    const Buffer<int32_t> rows(device(), count);
    const Buffer<int32_t> sources(device(), count);
    const Buffer<int32_t> tokens_of_rows(device(), count);
    route({row_major(choices.data(), tokens, k, pitch), experts, offsets.data(), rows.data(),
           sources.data(), tokens_of_rows.data(), nullptr, device()});

    std::vector<int32_t> ends;
    std::vector<int32_t> order;
    std::vector<int32_t> places(count, -1);
    for (int expert = 0; expert < experts; ++expert) {
      for (int choice = 0; choice < count; ++choice) {
        if (stored[choice / k * pitch + choice % k] != expert) continue;
        places[choice] = static_cast<int32_t>(order.size());
        order.push_back(choice);
      }
      ends.push_back(static_cast<int32_t>(order.size()));
    }
    order.resize(count, -1);
    EXPECT_EQ(offsets.read(), ends);
    EXPECT_EQ(rows.read(), places);
    EXPECT_EQ(sources.read(), order);
    for (int32_t& choice : order) choice = choice < 0 ? -1 : choice / k;
    EXPECT_EQ(tokens_of_rows.read(), order);
  }
}

TEST_P(Experts, SumRowsWeighsAndSkips) {
  const std::vector<int32_t> picks = {2, 0, 2, -1, 1, 3, 1, -7, 9, 0};
  const Buffer<int32_t> indices(device(), picks);
  const std::vector<float> factors = {1, -2, 0.5, NAN, 4, NAN, 2, 1, 1, -1};
  const Buffer<float> weights(device(), factors);
  for (const int n : {24, 5}) {
    std::vector<bfloat16_t> values;
    for (int i = 0; i < 3 * n; ++i) values.emplace_back(static_cast<float>(i % 13 - 6));
    const Buffer<bfloat16_t> x(device(), values);
    const Buffer<bfloat16_t> d(device(), 2 * static_cast<size_t>(n));
    sum_rows({row_major(x.data(), 3, n), row_major(indices.data(), 2, 5), row_major(d.data(), 2, n),
              row_major(weights.data(), 2, 5), nullptr, device()});
    const std::vector<bfloat16_t> found = d.read();
    for (int column = 0; column < n; ++column) {
      const auto at = [&](int row) -> float { return values[row * n + column]; };
      EXPECT_EQ(found[column], 1.5F * at(2) - 2 * at(0) + 4 * at(1));
      EXPECT_EQ(found[n + column], 2 * at(1) - at(0));
    }
  }
}

// Rows that are used several times are taken a slab of columns at a time.
TEST_P(Experts, SumRowsCoversEverySlab) {
  constexpr int height = 4100;
  constexpr int n = 132;
  std::vector<double> values(size_t{height} * n);
  std::iota(values.begin(), values.end(), 0);
  std::vector<int32_t> picks(height + 20);
  for (size_t i = 0; i < picks.size(); ++i) picks[i] = static_cast<int32_t>(i * 7 % height);
  const Buffer x(device(), values);
  const Buffer indices(device(), picks);
  for (const int k : {1, 20}) {
    const int rows = static_cast<int>(picks.size()) / k;
    const Buffer<double> d(device(), static_cast<size_t>(rows) * n);
    sum_rows({row_major(x.data(), height, n),
              row_major(indices.data(), rows, k),
              row_major(d.data(), rows, n),
              {},
              nullptr,
              device()});
    std::vector<double> expected(d.size());
    for (size_t i = 0; i < picks.size() * n; ++i)
      expected[i / n / k * n + i % n] += values[picks[i / n] * size_t{n} + i % n];
    EXPECT_EQ(d.read(), expected);
  }
}

class ColdExperts : public WithEmptyCache {};

// No other test has these two types, so the kernel is not in memory either.
TEST_F(ColdExperts, TryWritesNothingUntilTheKernelIsWarm) {
  const std::array<double, 2> x = {3, 5};
  const int32_t index = 1;
  const half_t weight = 2;
  double d = -1;
  SumRowsArgs args = {.x = row_major<const double>(nullptr, 2, 1),
                      .indices = row_major(&index, 1, 1),
                      .d = row_major(&d, 1, 1),
                      .weights = row_major(&weight, 1, 1),
                      .device = Device("emulated:sm_80")};
  const SumRowsArgs described = args;
  args.x.data = x.data();
  EXPECT_FALSE(try_sum_rows(args));
  EXPECT_EQ(d, -1);
  warm_sum_rows(described);
  EXPECT_EQ(d, -1);
  EXPECT_TRUE(try_sum_rows(args));
  EXPECT_EQ(d, 10);
}

TEST(ExpertArguments, AreRefusedByName) {
  std::vector<float> x(12);
  const std::vector<int32_t> indices(2);
  const auto refuses = [](auto call, const char* cause) {
    EXPECT_THAT(call, testing::ThrowsMessage<Error>(testing::HasSubstr(cause)));
  };
  const ConstMatrix picks = row_major(indices.data(), 2, 1);
  refuses(
      [&] {
        sum_rows({row_major(x.data(), 3, 4), picks, row_major(x.data(), 2, 4)});
      },
      "d overlaps x");
  refuses(
      [&] {
        sum_rows({row_major(x.data(), 1, 4), picks, row_major(&x[4], 2, 3)});
      },
      "d is 2 x 3");
  refuses([&] { route({row_major(x.data(), 3, 4), 2}); }, "choices is f32");
  refuses([&] { route({picks, 2}); }, "offsets is null");
}

}  // namespace
}  // namespace tegula::test
