// Several batch dimensions, and the rows past the last group.
#include <tegula/batches.hpp>

#include <numeric>

#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/runtime_fixtures.hpp"

namespace tegula::test {
namespace {

using epilogue::acc;

TEST(GemmCalls, MergeWhatTheStridesAllowAndLoopOverTheRest) {
  std::vector<float> a(24);
  std::iota(a.begin(), a.end(), 1.0F);
  const std::vector<float> b = {1, 10, 100, 1000, 2, 20};
  std::vector<float> d(24);
  const GemmArgs first = {.a = row_major(a.data(), 1, 1),
                          .b = row_major(b.data(), 1, 1),
                          .d = row_major(d.data(), 1, 1),
                          .options = {.device = Device("cpu")},
                          .epilogue = acc + epilogue::per_tensor(a.data())};
  // Along the first, B is shared. The other two cross in B.
  const std::vector<BatchDimension> dimensions = {{.extent = 4, .a = 1, .d = 1, .epilogue = {1}},
                                                  {.extent = 3, .a = 4, .b = 2, .d = 4},
                                                  {.extent = 2, .a = 12, .b = 1, .d = 12}};
  const GemmCalls calls(first, dimensions);
  ASSERT_EQ(calls.size(), 2);
  EXPECT_EQ(calls[0].d.rows, 4);
  EXPECT_EQ(calls[0].d.batch, 3);
  for (int i = 0; i < calls.size(); ++i) gemm(calls[i]);
  for (size_t i = 0; i < d.size(); ++i)
    EXPECT_EQ(d[i], a[i] * b[i / 4 % 3 * 2 + i / 12] + a[i % 4]);

  std::vector<BatchDimension> bad = dimensions;
  bad[2].d = 8;
  EXPECT_TRUE(
      fails_with(ErrorCode::invalid_argument, "d overlaps itself", [&] { GemmCalls(first, bad); }));
  bad[2].extent = -1;
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "extents", [&] { GemmCalls(first, bad); }));
}

class SpareRows : public OnDevice {};

TEGULA_TEST_ON(SpareRows, "cpu", "emulated:sm_90a", "emulated:gfx942", "cuda:0");

TEST_P(SpareRows, BecomeZeroInJustTheOutputsThatAskForIt) {
  constexpr int64_t m = 40;
  constexpr int64_t pitch = 16;
  const Buffer ones(device(), std::vector<float>(m * pitch, 1));
  for (const int64_t n : {8, 7}) {
    for (const std::vector<int32_t>& ends : {std::vector{3, 9}, {9, 3}, {0, -4}, {5, 99}, {}}) {
      const Buffer offsets(device(), ends);
      const int end = ends.empty() ? 0 : std::ranges::max(ends);
      for (const bool of_d : {true, false}) {
        const Buffer d(device(), std::vector<float>(m * pitch, -1));
        const Buffer saved(device(), std::vector<float>(m * pitch, -1));
        gemm({.a = row_major(ones.data(), m, 4),
              .b = col_major(ones.data(), 4, n),
              .d = row_major(d.data(), m, n, pitch),
              .options = {.device = device()},
              .epilogue = save(acc, row_major(saved.data(), m, n, pitch)),
              .groups = Groups{offsets.data(), std::ssize(ends), Groups::Axis::m, of_d, !of_d}});
        for (const bool is_zeroed : {true, false}) {
          std::vector<float> expected(m * pitch, -1);
          for (int64_t i = 0; i < m * pitch; ++i) {
            if (i % pitch < n) expected[i] = i / pitch < end ? 4 : is_zeroed ? 0 : -1;
          }
          EXPECT_EQ((is_zeroed == of_d ? d : saved).read(), expected) << n << " " << end;
        }
      }
    }
  }
}

}  // namespace
}  // namespace tegula::test
