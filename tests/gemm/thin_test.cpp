// The thin kernel, in every way that the planner would cut products of its kinds.
#include <map>

#include "ops/gemm/prepared.hpp"
#include "plan/thin/family.hpp"
#include "support/devices.hpp"
#include "support/gemm_data.hpp"

namespace tegula::test {
namespace {

using enum DataType;

constexpr Placement packed_rows = {.pitch_multiple = 1, .end_to_end = true};
constexpr Placement packed_columns = {
    .column_major = true, .pitch_multiple = 1, .end_to_end = true};

class Thin : public OnDevice {
 protected:
  // A sample of the planner's thin configurations, with and without stream-K.
  void expect_each(GemmCase x) const {
    std::vector<GemmCase> cases;
    std::map<bool, int> seen;
    for (const auto& [config, seconds] :
         plan::rank(ops::problem_of(args_of(x)), device().backend().description())) {
      if (config.family().name() != "thin") continue;
      const int position = seen[config.stream > 1]++;
      if (position % 3 == 0 && position < 9) cases.emplace_back(x).config = to_string(config);
    }
    ASSERT_FALSE(cases.empty()) << to_string(x);
    expect_right(device(), cases);
  }
};

TEGULA_TEST_ON(Thin, "emulated:sm_90a", "emulated:gfx942", "cuda:0");

TEST_P(Thin, TakesAnyStridesAndAlignment) {
  const std::vector<Placement> placements = {packed_rows,
                                             packed_columns,
                                             aligned_rows,
                                             aligned_columns,
                                             {.pitch_multiple = 1, .offset = 1, .end_to_end = true},
                                             {.column_major = true, .padding = 3, .offset = 5},
                                             {.step = 2},
                                             {.pitch_multiple = 1, .step = -1},
                                             {.pitch_multiple = 1, .offset = 3, .broadcast = true}};
  for (const DataType type : {f16, f64}) {
    for (size_t i = 0; i < placements.size(); ++i) {
      const Placement& a = placements[i];
      const Placement& b = placements[(4 * i + 1) % placements.size()];
      for (const auto& [batch, m, n, k] :
           {std::array{37, 7, 5, 3}, {9, 16, 8, 32}, {2, 300, 6, 21}, {1, 5, 9, 2500}}) {
        expect_each({.m = m,
                     .n = n,
                     .k = k,
                     .batch = batch,
                     .input = type,
                     .output = type,
                     .a = a,
                     .b = b,
                     .d = placements[i % 7],
                     .max_sms = 5});
      }
    }
  }
}

TEST_P(Thin, MultipliesVectors) {
  for (const Placement& matrix : {packed_rows, packed_columns}) {
    expect_each(
        {.m = 333, .n = 1, .k = 401, .input = f32, .output = f32, .a = matrix, .max_sms = 7});
    expect_each(
        {.m = 11, .n = 1, .k = 9, .batch = 70, .a = matrix, .d = packed_rows, .max_sms = 2});
    expect_each({.m = 2, .n = 333, .k = 401, .b = matrix, .integers = false});
  }
  // Hundreds of parts, which several threads add up for each sum.
  expect_each({.m = 1, .n = 1, .k = 200'001, .input = f64, .output = f64, .a = packed_rows});
}

TEST_P(Thin, FinishesEveryTypeWithItsEpilogue) {
  for (const auto& [input, output] :
       {std::pair{e4m3, bf16}, {e5m2, e4m3}, {i8, i32}, {i8, f32}, {f32, f32}}) {
    GemmCase x = {.m = 13,
                  .n = 6,
                  .k = 900,
                  .batch = 3,
                  .input = input,
                  .output = output,
                  .alpha = 2,
                  .beta = -1,
                  .max_sms = 9,
                  .precision = Precision::tf32};
    if (output != i32) x.epilogue = "acc per_column + save relu per_row * matrix:f16 +";
    if (output != i32 && size_of(input) == 1) x.scale_a = x.scale_b = Scales{Scales::each};
    expect_each(x);
    x.k = 5;
    expect_each(x);
  }
}

}  // namespace
}  // namespace tegula::test
