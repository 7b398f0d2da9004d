// The solo kernel, in the ways that the planner would cut small and narrow products.
#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/gemm_data.hpp"
#include "support/schedules.hpp"

namespace tegula::test {
namespace {

using enum DataType;

class Solo : public OnDevice {
 protected:
  void expect_some(const GemmCase& x, size_t count) const {
    expect_right(device(), spread_over_family("solo", x, device(), count));
  }
};

TEGULA_TEST_ON(Solo, "emulated:sm_90a", "cuda:0");

TEST_P(Solo, ReadsEveryTypeInEitherOrderAtAnyAlignment) {
  const std::array<Placement, 4> placements = {{aligned_rows,
                                                aligned_columns,
                                                {.pitch_multiple = 1, .offset = 1},
                                                {.column_major = true, .padding = 3, .offset = 5}}};
  const std::array<std::pair<DataType, DataType>, 6> types = {
      {{bf16, bf16}, {f32, f32}, {f64, f64}, {e4m3, f16}, {i8, i32}, {f32, f32}}};
  for (size_t i = 0; i < 2 * types.size(); ++i) {
    const bool is_first = i < types.size();
    expect_some({.m = is_first ? 75 : 9,
                 .n = is_first ? 24 : 83,
                 .k = is_first ? 208 : 77,
                 .batch = 3,
                 .input = types.at(i % types.size()).first,
                 .output = types.at(i % types.size()).second,
                 .a = is_first ? aligned_rows : placements.at(i % 4),
                 .b = is_first ? placements.at(1 + i % 2 * 2) : placements.at((i + i / 4) % 4),
                 .d = placements.at(i % 3),
                 .max_sms = 5,
                 .precision = i % types.size() == 5 ? Precision::tf32 : Precision::full},
                2);
  }
}

TEST_P(Solo, EndsWhereTheExtentsDo) {
  for (const auto& [batch, m, n, k] :
       {std::array{1, 35, 18, 20'001}, {203, 7, 5, 3}, {1, 2001, 9, 1}, {1, 1, 999, 40}})
    expect_some({.m = m, .n = n, .k = k, .batch = batch, .input = f16, .output = f32}, 3);
}

TEST_P(Solo, FinishesWithAnEpilogue) {
  for (const auto& [input, n] : {std::pair{e4m3, 40}, {f64, 21}}) {
    GemmCase x = {.m = 19,
                  .n = n,
                  .k = 2400,
                  .input = input,
                  .output = input == f64 ? f64 : bf16,
                  .alpha = 2,
                  .beta = -1,
                  .max_sms = 9,
                  .epilogue = "acc per_column + save relu per_row * matrix:f16 +"};
    if (input == e4m3) x.scale_a = x.scale_b = Scales{Scales::each};
    expect_some(x, 3);
  }
}

TEST(SoloRules, NameWhatAConfigurationBreaks) {
  const auto rule = [](const std::string& words) {
    return why_not(plan::parse_config("solo stages=2 " + words).value(),
                   {.batch = 9, .m = 512, .n = 24, .k = 4096}, plan::describe_architecture("h100"));
  };
  EXPECT_EQ(rule("tile=64x24x64 warps=2x1x2"), "");
  EXPECT_THAT(rule("tile=64x24x64 warps=0x1x2"), testing::HasSubstr("1 to 8 warps"));
  EXPECT_THAT(rule("tile=64x24x64 warps=2x1x2 bundle=3"), testing::HasSubstr("1 to 8 warps"));
  EXPECT_THAT(rule("tile=48x24x64 warps=2x1x2"), testing::HasSubstr("whole instructions"));
  EXPECT_THAT(rule("tile=64x24x0 warps=2x1x2"), testing::HasSubstr("whole instructions"));
  EXPECT_THAT(rule("tile=64x64x128"), testing::HasSubstr("registers"));
  EXPECT_THAT(rule("tile=16x8x16 bundle=2 stream=2"), testing::HasSubstr("not streamed"));
}

}  // namespace
}  // namespace tegula::test
