// The direct kernel, in the ways that the planner would cut a matrix and a few vectors.
#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/gemm_data.hpp"
#include "support/schedules.hpp"

namespace tegula::test {
namespace {

using enum DataType;

class Direct : public OnDevice {
 protected:
  void expect_some(const GemmCase& x, size_t count) const {
    expect_right(device(), spread_over_family("direct", x, device(), count));
  }
};

TEGULA_TEST_ON(Direct, "emulated:sm_90a", "emulated:gfx942", "cuda:0");

TEST_P(Direct, TakesEitherOperandAsItsMatrixInAnyLayout) {
  const std::array<Placement, 5> placements = {{aligned_rows,
                                                aligned_columns,
                                                {.pitch_multiple = 1, .offset = 1},
                                                {.column_major = true, .padding = 3, .offset = 5},
                                                {.step = -2, .broadcast = true}}};
  for (size_t i = 0; i < 2 * placements.size(); ++i) {
    const DataType type = std::array{bf16, f32, f64}.at(i % 3);
    const bool is_tall = i < placements.size();
    const Placement& matrix = placements.at(i % placements.size());
    const Placement& vectors = placements.at((3 * i + 1) % placements.size());
    const int count = std::array{1, 3, 2, 7}.at(i % 4);
    expect_some({.m = is_tall ? 328 : count,
                 .n = is_tall ? count : 328,
                 .k = 616,
                 .batch = 2,
                 .input = type,
                 .output = type,
                 .a = is_tall ? matrix : vectors,
                 .b = is_tall ? vectors : matrix,
                 .d = placements.at(i % 2 * 2),
                 .max_sms = 5},
                3);
  }
}

TEST_P(Direct, EndsWhereTheExtentsDo) {
  for (const auto& [m, n, k] : {std::array{1, 1, 200'001}, {3, 3, 4104}, {5001, 2, 3}, {1, 999, 1}})
    expect_some({.m = m, .n = n, .k = k, .input = f16, .output = f32}, 2);
}

TEST_P(Direct, FinishesEveryTypeWithItsEpilogue) {
  for (const auto& [input, output] : {std::pair{e4m3, bf16}, {i8, i32}, {i8, f32}, {f32, f32}}) {
    GemmCase x = {.m = 2,
                  .n = 48,
                  .k = 4800,
                  .input = input,
                  .output = output,
                  .b = output == f32 ? aligned_rows : aligned_columns,
                  .alpha = 2,
                  .beta = -1,
                  .max_sms = 9,
                  .precision = Precision::tf32};
    if (output != i32) x.epilogue = "acc per_column + save relu per_row * matrix:f16 +";
    if (output != i32 && size_of(input) == 1) x.scale_a = x.scale_b = Scales{Scales::each};
    expect_some(x, 2);
  }
}

TEST(DirectRules, NameWhatAConfigurationBreaks) {
  const auto rule = [](const std::string& words) {
    return why_not(plan::parse_config("direct stages=2 " + words).value(),
                   {.m = 512, .n = 1, .k = 4096}, plan::describe_architecture("h100"));
  };
  EXPECT_EQ(rule("tile=8x4x512 slices=32"), "");
  EXPECT_THAT(rule("tile=8x4x512 slices=0"), testing::HasSubstr("power of two"));
  EXPECT_THAT(rule("tile=8x4x0 slices=32"), testing::HasSubstr("loads each way"));
  EXPECT_THAT(rule("tile=9x4x512 slices=32"), testing::HasSubstr("whole loads"));
  EXPECT_THAT(rule("tile=8x8x512 slices=32"), testing::HasSubstr("4 vectors"));
  EXPECT_THAT(rule("tile=128x4x4096 slices=32"), testing::HasSubstr("registers"));
}

}  // namespace
}  // namespace tegula::test
