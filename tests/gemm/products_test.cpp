// tegula::gemm with the planner's own choices, on every device.
#include <gmock/gmock.h>

#include "support/devices.hpp"
#include "support/gemm_data.hpp"

namespace tegula::test {
namespace {

class Products : public OnDevice {};

TEGULA_TEST_ON(Products, "cpu", "emulated:sm_80", "emulated:sm_90a", "cuda:0", TEGULA_EMULATED_AMD);

constexpr Placement packed = {.pitch_multiple = 1};
constexpr Placement packed_columns = {.column_major = true, .pitch_multiple = 1};

TEST_P(Products, EveryLayout) {
  std::vector<GemmCase> cases;
  for (int layouts = 0; layouts < 8; ++layouts) {
    cases.push_back({.m = 152,
                     .n = 152,
                     .k = 100,
                     .a = {.column_major = (layouts & 1) != 0},
                     .b = {.column_major = (layouts & 2) != 0},
                     .d = {.column_major = (layouts & 4) != 0}});
  }
  expect_right(device(), cases);
}

TEST_P(Products, EveryTypeKeepsItsErrorBound) {
  std::vector<GemmCase> cases;
  for (const DataType input : {DataType::f16, DataType::bf16}) {
    for (const DataType output : {input, DataType::f32}) {
      cases.push_back({.m = 70,
                       .n = 90,
                       .k = 333,
                       .input = input,
                       .output = output,
                       .alpha = 2.1,
                       .beta = -0.7,
                       .integers = false});
    }
  }
  expect_right(device(), cases);
}

TEST_P(Products, PackedOddSizes) {
  std::vector<GemmCase> cases;
  for (const int n : {60, 63, 129}) {
    for (const int k : {60, 63, 129}) {
      for (const Placement& a : {packed, packed_columns}) {
        for (const Placement& b : {packed, packed_columns}) {
          cases.push_back({.m = 64,
                           .n = n,
                           .k = k,
                           .input = DataType::f16,
                           .output = DataType::f16,
                           .a = a,
                           .b = b,
                           .d = packed});
        }
      }
    }
  }
  expect_right(device(), cases);
  if (device().name() == "cpu") return;
  for (const GemmCase& x : cases) {
    GemmArgs args = args_of(x);
    args.a.data = args.b.data = args.c.data = args.d.data = nullptr;
    args.options.device = device();
    EXPECT_THAT(describe(args), testing::ContainsRegex("repack|element loads|kernel: +thin"))
        << to_string(x);
  }
}

TEST_P(Products, LeavesThePaddingAfterARaggedRow) {
  expect_right(device(), {{.m = 152, .n = 149, .k = 100},
                          {.m = 152, .n = 150, .k = 100, .output = DataType::f32}});
}

TEST_P(Products, VectorsAndScalars) {
  std::vector<GemmCase> cases;
  for (int ones = 1; ones < 8; ++ones) {
    const auto extent = [&](int bit) { return (ones & bit) != 0 ? 1 : 72; };
    cases.push_back({.m = extent(1),
                     .n = extent(2),
                     .k = extent(4),
                     .a = packed,
                     .b = packed_columns,
                     .d = packed});
    cases.push_back({.m = extent(1), .n = extent(2), .k = extent(4), .batch = 3});
  }
  expect_right(device(), cases);
}

TEST_P(Products, BatchesAndBroadcasts) {
  const Placement shared = {.column_major = true, .broadcast = true};
  expect_right(device(), {{.m = 70, .n = 90, .k = 80, .batch = 5},
                          {.m = 70, .n = 90, .k = 80, .batch = 5, .a = {.broadcast = true}},
                          {.m = 70, .n = 90, .k = 80, .batch = 5, .b = shared},
                          {.m = 1, .n = 90, .k = 80, .batch = 5, .b = shared},
                          {.m = 70, .n = 90, .k = 80, .batch = 5, .c = shared, .beta = 2}});
}

TEST_P(Products, SlicedAndReversedViews) {
  expect_right(device(),
               {{.m = 40, .n = 50, .k = 70, .a = {.step = 2}},
                {.m = 40, .n = 50, .k = 70, .b = {.step = -1}},
                {.m = 40, .n = 50, .k = 70, .d = {.step = 3}},
                {.m = 40, .n = 50, .k = 70, .d = {.step = -2}, .in_place = true, .beta = 1}});
}

TEST_P(Products, NothingToMultiplyLeavesBetaTimesC) {
  expect_right(device(), {{.m = 33, .n = 70, .k = 0, .beta = 0.5},
                          {.m = 33, .n = 70, .k = 0},
                          {.m = 33, .n = 70, .k = 50, .in_place = true, .alpha = 0, .beta = 0.5}});
}

TEST_P(Products, WhatIsNotReadMayBeNull) {
  const bfloat16_t* const none = nullptr;
  const Buffer d(device(), std::vector<bfloat16_t>(33 * 70, 4.0F));
  const Matrix both = row_major(d.data(), 33, 70);
  GemmArgs args = {.a = row_major(none, 33, 0),
                   .b = row_major(none, 0, 70),
                   .d = both,
                   .c = both,
                   .beta = 0.5,
                   .options = {.device = device()}};
  gemm(args);
  args.a.columns = args.b.rows = 50;
  args.groups = Groups{};
  gemm(args);
  for (const float value : d.read()) ASSERT_EQ(value, 2);
}

TEST_P(Products, BetaZeroDoesNotReadC) {
  expect_right(device(), {{.m = 129, .n = 131, .k = 65, .in_place = true, .beta = -0.0},
                          {.m = 8, .n = 8, .k = 65536, .in_place = true, .beta = 0}});
}

TEST_P(Products, SmLimits) {
  std::vector<GemmCase> cases;
  for (const int limit : {1, 7, 78, 131, 1000}) {
    cases.push_back({.m = 200, .n = 330, .k = 520, .max_sms = limit});
  }
  expect_right(device(), cases);
}

}  // namespace
}  // namespace tegula::test
