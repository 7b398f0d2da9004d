// Reductions, outputs of their own types and gathered rows, on integers whose sums are exact.
#include <tegula/tegula.hpp>

#include <algorithm>
#include <cmath>
#include <random>

#include <gmock/gmock.h>

#include "ops/gemm/prepared.hpp"
#include "support/devices.hpp"

namespace tegula::test {
namespace {

using epilogue::acc, epilogue::gate_acc, epilogue::Expression;
using epilogue::column_max, epilogue::row_max;

constexpr float untouched = 777;

struct Case {
  int m = 150;
  int n = 264;
  int k = 72;
  int batch = 1;
  bool is_gated = false;
  bool is_d_column_major = false;
  std::vector<int32_t> ends = {};
  bool gathers = false;
  std::string config = {};
  int64_t repack_bytes = plan::Limits{}.repack_bytes;
};

class SideOutputs : public OnDevice {
 protected:
  bool has_wgmma() const { return device().backend().description().has_wgmma(); }

  // With groups, a row's maximum takes the place of a column's.
  void check(const Case& c) const {
    SCOPED_TRACE(c.config);
    std::mt19937 random;
    const auto integers = [&](int count) {
      std::vector<half_t> values(count);
      for (half_t& value : values) value = static_cast<float>(random() % 5) - 2;
      return values;
    };
    const bool is_grouped = !c.ends.empty();
    const int height = c.gathers ? 37 : c.m;
    const int matrices = is_grouped ? static_cast<int>(c.ends.size()) : c.batch;
    const auto a = integers(c.batch * height * c.k);
    const auto b = integers(matrices * c.k * c.n);
    std::vector<int32_t> rows(c.m);
    for (int i = 0; i < c.m; ++i) rows[i] = c.gathers ? static_cast<int>(random() % 39) - 1 : i;

    const int top_count = is_grouped ? c.m : c.n;
    std::vector<float> values(static_cast<size_t>(c.batch) * c.m * c.n);
    std::vector<float> sums(static_cast<size_t>(c.batch) * c.m);
    std::vector<float> tops(static_cast<size_t>(c.batch) * top_count, -INFINITY);
    for (int line = 0; line < c.batch * c.m; ++line) {
      const int entry = line / c.m;
      const int row = line % c.m;
      const auto matrix =
          is_grouped ? std::ranges::upper_bound(c.ends, row) - c.ends.begin() : entry;
      if (matrix == matrices) tops[row] = 0;
      for (int column = 0; column < c.n && matrix < matrices; ++column) {
        float sum = 0;
        for (int k = 0; k < c.k && rows[row] >= 0 && rows[row] < height; ++k)
          sum += a[(entry * height + rows[row]) * c.k + k] * b[(matrix * c.n + column) * c.k + k];
        // Every one is negative, so that a 0 from outside D would be the maximum.
        const float value = (c.is_gated ? 2 * sum : sum) - 3000;
        values[line * c.n + column] = value;
        sums[line] += value + 2999;
        float& top = tops[entry * top_count + (is_grouped ? row : column)];
        top = std::max(top, value);
      }
    }

    const Buffer<half_t> of_a(device(), a);
    const Buffer<half_t> of_b(device(), b);
    const Buffer<int32_t> of_rows(device(), rows);
    const Buffer<int32_t> ends(device(), c.ends);
    const Buffer<half_t> d(device(), values.size());
    const Buffer<float> wide(device(), std::vector(values.size(), untouched));
    const Buffer<float> of_sums(device(), std::vector(sums.size(), untouched));
    const Buffer<float> of_tops(device(), std::vector(tops.size(), untouched));
    const auto stacked = [&](const Matrix& one) {
      return one.batched(c.batch, one.rows * one.columns);
    };
    const Matrix tops_view = stacked(row_major(of_tops.data(), 1, top_count));
    const Expression value = (c.is_gated ? acc + gate_acc : acc) - 3000;
    const Expression saved = save(value, stacked(row_major(wide.data(), c.m, c.n)));
    GemmArgs args = {
        .a = stacked(row_major(of_a.data(), height, c.k)),
        .b = col_major(of_b.data(), c.k, c.n).batched(matrices, int64_t{c.k} * c.n),
        .d = stacked(c.is_d_column_major ? col_major(d.data(), c.m, c.n)
                                         : row_major(d.data(), c.m, c.n)),
        .options = {.device = device()},
        .epilogue = row_sum((is_grouped ? row_max : column_max)(saved, tops_view) + 2999,
                            stacked(row_major(of_sums.data(), c.m, 1)))};
    if (c.is_gated) args.gate = args.b;
    if (c.gathers) args.a_rows = {of_rows.data(), of_rows.size()};
    if (is_grouped) args.groups = {ends.data(), matrices, Groups::Axis::m, true, true};
    if (c.config.empty()) {
      gemm(args);
    } else {
      plan::Problem problem = ops::problem_of(args);
      problem.limits.repack_bytes = c.repack_bytes;
      ops::PreparedGemm(device().backend(), problem, plan::parse_config(c.config).value())
          .run(args);
    }
    EXPECT_TRUE(wide.read() == values);
    EXPECT_EQ(of_sums.read(), sums);
    EXPECT_EQ(of_tops.read(), tops);
    EXPECT_EQ(float{d.read()[0]}, values[0] + 2999);
  }
};

TEGULA_TEST_ON(SideOutputs, "cpu", "emulated:sm_90a", "emulated:gfx942", "cuda:0");

TEST_P(SideOutputs, AreRightInThePlannersKernels) {
  check({.batch = 2});
  check({.m = 3, .n = 1101, .k = 9, .is_d_column_major = true});
  check({.is_gated = true, .ends = {7, 7, 141}, .gathers = true});
}

TEST_P(SideOutputs, AreFoldedByEveryKindOfHopperTile) {
  if (!has_wgmma()) GTEST_SKIP();
  for (const char* tile :
       {"128x128x64 consumers=2 ping_pong", "128x128x64 consumers=2 cluster=2x1x1",
        "88x128x64 consumers=2 swapped flexible"}) {
    check({.config = std::string("hopper stages=3 tile=") + tile});
  }
  check({.is_gated = true, .config = "hopper stages=3 tile=32x256x64 consumers=2 swapped"});
  check({.ends = {7, 7, 141}, .config = "hopper stages=3 tile=128x128x64 consumers=2 swapped"});
}

TEST_P(SideOutputs, TotalsAndGatheredRowsRunOnThroughThePieces) {
  if (!has_wgmma()) GTEST_SKIP();
  check({.m = 300,
         .k = 61,
         .gathers = true,
         .config = "hopper stages=3 tile=128x128x64 consumers=2 repack",
         .repack_bytes = 2 * 128 * 160});
}

TEST_P(SideOutputs, AValueThatIsUsedTwiceIsStoredOnce) {
  const Buffer a(device(), std::vector<float>{1, 2});
  const Buffer<float> d(device(), 4);
  const Buffer<float> saved(device(), 4);
  const Buffer<float> sums(device(), 2);
  const Expression y =
      row_sum(save(acc, row_major(saved.data(), 2, 2)), row_major(sums.data(), 2, 1));
  gemm({.a = row_major(a.data(), 2, 1),
        .b = row_major(a.data(), 1, 2),
        .d = row_major(d.data(), 2, 2),
        .epilogue = y * y + y});
  EXPECT_THAT(d.read(), testing::ElementsAre(2, 6, 6, 20));
  EXPECT_THAT(saved.read(), testing::ElementsAre(1, 2, 2, 4));
  EXPECT_THAT(sums.read(), testing::ElementsAre(3, 6));
}

TEST(SideOutputPlans, KeepTheirWorkspaceSmallOnEveryCard) {
  const GemmArgs args = {.a = row_major<half_t>(nullptr, 60000, 512),
                         .b = col_major<half_t>(nullptr, 512, 150000),
                         .d = row_major<half_t>(nullptr, 60000, 150000),
                         .epilogue = row_sum(acc, row_major<float>(nullptr, 60000, 1))};
  const plan::Problem problem = ops::problem_of(args);
  for (const char* card : {"h100", "a100", "mi300x"}) {
    const plan::DeviceDescription device = plan::describe_architecture(card);
    const plan::Config config = plan::rank(problem, device).front().config;
    EXPECT_LE(workspace_of(config, problem, worker_limit(config, problem, device)).bytes(),
              64 << 20);
  }
}

}  // namespace
}  // namespace tegula::test
