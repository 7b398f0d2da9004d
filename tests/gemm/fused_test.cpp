// Gates, scales, groups, saved outputs and FP8 outputs, alone and together.
#include <cmath>

#include <gmock/gmock.h>

#include <tegula/tegula.hpp>

#include "support/devices.hpp"
#include "support/gemm_data.hpp"
#include "support/schedules.hpp"

namespace tegula::test {
namespace {

using enum DataType;

class Fused : public OnDevice {
 protected:
  // The emulated NVIDIA GPUs run `count` of them, and the four from AMD one each.
  void expect_some_right(const std::vector<GemmCase>& cases, size_t count) const {
    const bool is_amd = device().backend().description().is_amd();
    expect_right(device(), some_of(device(), cases, is_amd ? 1 : count));
  }

  void expect_right_under_each_schedule(const GemmCase& x) const {
    expect_right(device(), with_each_schedule(device(), x));
  }
};

TEGULA_TEST_ON(Fused, "cpu", "emulated:sm_80", "emulated:sm_90a", "cuda:0", TEGULA_EMULATED_AMD);

constexpr Placement ragged = {.pitch_multiple = 1, .offset = 1};

TEST_P(Fused, GatesOfEveryTypeAndLayout) {
  std::vector<GemmCase> cases;
  for (const auto& [input, output] :
       {std::pair{bf16, bf16}, {f16, f32}, {e4m3, bf16}, {i8, f16}, {f32, f32}, {f64, f64}}) {
    GemmCase x = {.m = 70,
                  .n = 200,
                  .k = 150,
                  .batch = 2,
                  .input = input,
                  .output = output,
                  .a = aligned_rows,
                  .alpha = 0.125};
    for (const Placement& b : {aligned_rows, aligned_columns}) {
      x.b = b;
      x.gate = b;
      cases.emplace_back(x).halves = true;
      cases.emplace_back(x).gate->broadcast = true;
      cases.emplace_back(x).gate->column_major = !b.column_major;
      cases.emplace_back(x).gate = ragged;
      cases.emplace_back(x).d.column_major = true;
    }
    cases.emplace_back(x).n = 3;
    cases.emplace_back(x).m = 1;
    cases.emplace_back(x).integers = false;
    x.beta = 2;
    x.epilogue = "gate_acc 1 + acc *";
    cases.emplace_back(x).k = 0;
    cases.emplace_back(x).alpha = 0;
  }
  expect_some_right(cases, 3);
}

TEST_P(Fused, ScalesOfEveryGrain) {
  std::vector<std::optional<Scales>> grains = {std::nullopt};
  for (const Scales::Lines lines : {Scales::all, Scales::each, Scales::blocks}) {
    for (const bool k_blocks : {false, true}) grains.emplace_back(Scales{lines, k_blocks});
  }
  std::vector<GemmCase> cases;
  for (const std::optional<Scales>& scale_a : grains) {
    for (const std::optional<Scales>& scale_b : grains) {
      const size_t turn = cases.size();
      GemmCase x = {.m = 141,
                    .n = 264,
                    .k = 300,
                    .batch = 2,
                    .input = turn % 3 == 0   ? i8
                             : turn % 5 == 0 ? e5m2
                                             : e4m3,
                    .output = f32,
                    .a = aligned_rows,
                    .b = aligned_columns,
                    .d = {.column_major = turn % 4 == 3},
                    .beta = turn % 2 == 0 ? 0.0 : 2.0,
                    .fast_accumulation = turn % 6 == 1,
                    .scale_a = scale_a,
                    .scale_b = scale_b};
      if (scale_a) x.scale_a->placement.column_major = turn % 2 == 0;
      if (scale_b) x.scale_b->placement.single = turn % 3 == 1;
      cases.push_back(x);
      cases.emplace_back(x).integers = false;
      if (turn % 7 == 0) cases.emplace_back(x).alpha = 0;
    }
  }
  expect_some_right(cases, 3);
}

TEST_P(Fused, ABlockOfFp8TakesItsOwnScale) {
  constexpr int m = 7;
  constexpr int n = 576;
  constexpr int k = 896;
  constexpr int k_blocks = 7;
  constexpr int n_blocks = 5;
  // Row i meets only block i of K, so each element shows one pair of scales.
  std::vector<float8_e4m3_t> rows(m * k, 0.0F);
  for (int i = 0; i < m; ++i) std::fill_n(&rows[i * k + i * 128], 128, 3.0F);
  std::vector<float> powers(m * k_blocks);
  for (int i = 0; i < m * k_blocks; ++i) powers[i] = std::ldexp(1.0F, i - 24);
  const Buffer a(device(), rows);
  const Buffer b(device(), std::vector<float8_e4m3_t>(k * n, 0.5F));
  const Buffer scales(device(), powers);
  const Buffer d(device(), std::vector<float>(m * n, NAN));
  gemm({.a = row_major(a.data(), m, k),
        .b = col_major(b.data(), k, n),
        .d = row_major(d.data(), m, n),
        .options = {.device = device()},
        .scale_a = row_major(scales.data(), m, k_blocks),
        .scale_b = col_major(scales.data(), k_blocks, n_blocks)});
  const std::vector<float> found = d.read();
  for (int i = 0; i < m; ++i) {
    for (int j = 0; j < n; ++j) {
      ASSERT_EQ(found[i * n + j], 192 * powers[i * k_blocks + i] * powers[j / 128 * k_blocks + i]);
    }
  }
}

TEST_P(Fused, SavesInAnyLayout) {
  std::vector<GemmCase> cases;
  for (const auto& [input, output] :
       {std::pair{bf16, bf16}, {f16, f32}, {bf16, e4m3}, {f64, f64}}) {
    for (const Placement& d : {aligned_rows, aligned_columns, ragged}) {
      for (const Placement& saved : {aligned_rows, aligned_columns, Placement{.step = -2}}) {
        cases.push_back({.m = 80,
                         .n = 144,
                         .k = 72,
                         .batch = 2,
                         .input = input,
                         .output = output,
                         .b = {.column_major = true, .single = true},
                         .d = d,
                         .in_place = true,
                         .alpha = 0.25,
                         .beta = 1,
                         .epilogue = "acc save per_column:bf16 + save gelu",
                         .saved = saved});
      }
    }
  }
  expect_some_right(cases, 2);
}

template <class Fp8>
std::vector<float> stored_as(Device device, const std::vector<float>& values) {
  const int64_t m = std::ssize(values);
  const Buffer a(device, std::vector<half_t>(values.begin(), values.end()));
  const Buffer one(device, std::vector<half_t>{1});
  const Buffer d(device, std::vector(m, Fp8(NAN)));
  gemm({.a = row_major(a.data(), m, 1),
        .b = row_major(one.data(), 1, 1),
        .d = row_major(d.data(), m, 1),
        .options = {.device = device}});
  const std::vector<Fp8> found = d.read();
  return {found.begin(), found.end()};
}

TEST_P(Fused, Fp8OutputSaturates) {
  const auto are = [](const std::vector<float>& values) {
    return testing::Pointwise(testing::NanSensitiveFloatEq(), values);
  };
  EXPECT_THAT(
      stored_as<float8_e4m3_t>(device(), {448, 465, 1000, -1000, INFINITY, NAN, 17, 0x1p-9}),
      are({448, 448, 448, -448, 448, NAN, 16, 0x1p-9}));
  if (!runs_everything(device())) return;
  EXPECT_THAT(stored_as<float8_e5m2_t>(device(), {57344, 65504, -INFINITY, NAN, 9, 0x1p-16}),
              are({57344, 57344, -57344, NAN, 8, 0x1p-16}));
}

// On an emulator, a read past the end of any of them ends the process.
TEST_P(Fused, ReadsNothingPastRowScalesBiasAndResidual) {
  // These leave the same part of a tile.
  const int m = runs_everything(device()) ? 8352 : 160;
  expect_some_right({{.m = m,
                      .n = 1000,
                      .k = 16,
                      .input = e4m3,
                      .a = aligned_rows,
                      .b = aligned_columns,
                      .scale_a = Scales{Scales::each},
                      .scale_b = Scales{Scales::each},
                      .epilogue = "acc per_row * per_column:bf16 + matrix:bf16 +"}},
                    1);
}

TEST_P(Fused, AGateWithSavesUnderEachSchedule) {
  expect_right_under_each_schedule(
      {.m = 141,
       .n = 152,
       .k = 400,
       .b = aligned_rows,
       .alpha = 0.125,
       .beta = 1,
       .gate = aligned_rows,
       .epilogue = "gate_acc per_column:bf16 + save gelu acc save * per_row *"});
}

TEST_P(Fused, AGateWithBlockScalesUnderEachSchedule) {
  expect_right_under_each_schedule({.m = 141,
                                    .n = 152,
                                    .k = 600,
                                    .input = e4m3,
                                    .output = f32,
                                    .a = aligned_rows,
                                    .b = aligned_columns,
                                    .alpha = 0.125,
                                    .gate = aligned_columns,
                                    .halves = true,
                                    .scale_a = Scales{Scales::each, true},
                                    .scale_b = Scales{Scales::blocks, true},
                                    .epilogue = "gate_acc acc -"});
}

TEST_P(Fused, RepackedInt8WithScalesToFp8UnderEachSchedule) {
  if (!runs_everything(device())) GTEST_SKIP() << "set TEGULA_TEST_ALL=1";
  expect_right_under_each_schedule({.m = 141,
                                    .n = 160,
                                    .k = 601,
                                    .batch = 2,
                                    .input = i8,
                                    .output = e4m3,
                                    .a = ragged,
                                    .b = aligned_rows,
                                    .d = aligned_rows,
                                    .alpha = 0.125,
                                    .beta = 1,
                                    .scale_a = Scales{Scales::each},
                                    .scale_b = Scales{Scales::each}});
}

using Axis = Groups::Axis;

TEST_P(Fused, UnevenGroupsOfRowsLeaveTheSpareRows) {
  std::vector<GemmCase> cases;
  for (const auto& [input, output] :
       {std::pair{bf16, bf16}, {e4m3, f16}, {i8, i32}, {f32, f32}, {f64, f64}}) {
    // Of 0, 1, 0, 0, 127, 129, 7 and 0 rows.
    const GemmCase x = {.m = 512,
                        .n = 72,
                        .k = 80,
                        .input = input,
                        .output = output,
                        .a = aligned_rows,
                        .b = aligned_columns,
                        .axis = Axis::m,
                        .offsets = {0, 1, 1, 1, 128, 257, 264, 264}};
    cases.push_back(x);
    cases.emplace_back(x).nan_group = 4;
    cases.emplace_back(x).a = aligned_columns;
    cases.emplace_back(x).a = ragged;
    cases.emplace_back(x).b = aligned_rows;
    cases.emplace_back(x).b.single = true;
    cases.emplace_back(x).d = aligned_columns;
    cases.emplace_back(x).d = ragged;
    cases.emplace_back(x).beta = 2;
    cases.emplace_back(cases.back()).k = 0;
  }
  expect_right(device(), {cases[0], cases[2]});
  expect_some_right(cases, 2);
}

TEST_P(Fused, TallTilesNarrowToTheirGroups) {
  if (!device().backend().description().has_wgmma()) GTEST_SKIP() << "it needs wgmma";
  // Groups of 1, 32, 33, 130, 256 and 300 rows; the last is cut into 160 and 140.
  GemmCase x = {.m = 760,
                .n = 400,
                .k = 136,
                .a = aligned_rows,
                .max_sms = 2,
                .axis = Axis::m,
                .offsets = {1, 33, 66, 196, 452, 752}};
  std::vector<GemmCase> cases;
  for (const char* tile : {"256x128x64 consumers=2", "256x128x64 consumers=2 cluster=1x2x1",
                           "192x192x64 consumers=3", "192x192x64 consumers=3 cluster=1x2x1"}) {
    x.b = cases.size() % 3 == 0 ? aligned_columns : aligned_rows;
    x.config = std::string("hopper swapped stages=4 tile=") + tile;
    cases.push_back(x);
  }
  expect_right(device(), cases);
}

TEST_P(Fused, UnevenGroupsAlongKTakeNothingFromTheirNeighbours) {
  std::vector<GemmCase> cases;
  for (const auto& [input, output] :
       {std::pair{bf16, f32}, {e4m3, f16}, {i8, i32}, {f32, f32}, {f64, f64}}) {
    // Of 0, 5, 0, 300 and 0 along K.
    GemmCase x = {.m = 72,
                  .n = 80,
                  .k = 320,
                  .input = input,
                  .output = output,
                  .a = aligned_columns,
                  .b = aligned_rows,
                  .beta = 2,
                  .axis = Axis::k,
                  .offsets = {0, 5, 5, 305, 305}};
    cases.push_back(x);
    cases.emplace_back(x).nan_group = 3;
    x.nan_group = 1;
    cases.emplace_back(x).a = aligned_rows;
    cases.emplace_back(x).a = ragged;
    cases.emplace_back(x).b = aligned_columns;
    cases.emplace_back(x).c.single = true;
    cases.emplace_back(x).d = aligned_columns;
    cases.emplace_back(x).beta = 0;
    cases.emplace_back(x).k = 0;
    if (input == f32) cases.emplace_back(x).precision = Precision::tf32x3;
    if (input == e4m3) cases.emplace_back(x).scale_a = Scales{Scales::each, true};
  }
  expect_right(device(), {cases[0], cases[1]});
  expect_some_right(cases, 2);
}

TEST_P(Fused, BadOffsetsStayWithinTheMatrices) {
  std::vector<GemmCase> cases;
  for (const std::vector<int32_t>& offsets :
       std::vector<std::vector<int32_t>>{{200, 100, 150, 300},
                                         {-5, 70, -1, 90},
                                         {10, 100000, 20, 30},
                                         {INT32_MIN, 3, INT32_MAX, INT32_MIN},
                                         {-1, -2, -3, -4}}) {
    cases.push_back({.m = 512, .n = 72, .k = 80, .axis = Axis::m, .offsets = offsets});
    cases.push_back({.m = 72,
                     .n = 80,
                     .k = 320,
                     .output = f32,
                     .a = aligned_columns,
                     .b = aligned_rows,
                     .beta = 2,
                     .axis = Axis::k,
                     .offsets = offsets});
  }
  expect_right(device(), cases);
}

TEST_P(Fused, FromNoGroupsToTheMost) {
  std::vector<GemmCase> cases;
  for (const int count : {0, 1, 33, 65536}) {
    GemmCase x = {
        .m = 512, .n = 72, .k = 80, .b = {.column_major = true, .single = true}, .axis = Axis::m};
    for (int i = 1; i <= count; ++i) x.offsets.push_back(i * 8 / count * 64);
    cases.push_back(x);
    if (!runs_everything(device())) continue;
    x.m = x.n = 8;
    x.k = 512;
    x.axis = Axis::k;
    cases.push_back(x);
  }
  expect_right(device(), cases);
}

TEST_P(Fused, EverythingInGroupsOfRowsUnderEachSchedule) {
  GemmCase x = {.m = 340,
                .n = 152,
                .k = 400,
                .a = aligned_rows,
                .b = aligned_columns,
                .in_place = true,
                .alpha = 0.125,
                .beta = 1,
                .gate = aligned_columns,
                .axis = Axis::m,
                .offsets = {3, 3, 270, 333},
                .nan_group = 0,
                .epilogue = "gate_acc save silu acc per_column:bf16 + * per_row *"};
  if (runs_everything(device())) expect_right_under_each_schedule(x);
  x.input = e4m3;
  x.scale_a = Scales{Scales::each, true, {.single = true}};
  x.scale_b = Scales{Scales::blocks, true};
  expect_right_under_each_schedule(x);
}

TEST_P(Fused, EverythingInGroupsAlongKUnderEachSchedule) {
  GemmCase x = {.m = 141,
                .n = 152,
                .k = 700,
                .a = aligned_columns,
                .b = aligned_rows,
                .alpha = 0.125,
                .beta = 1,
                .gate = aligned_rows,
                .axis = Axis::k,
                .offsets = {70, 70, 680},
                .nan_group = 0,
                .epilogue = "gate_acc save acc - matrix:f16 +"};
  if (runs_everything(device())) expect_right_under_each_schedule(x);
  x.input = e4m3;
  x.scale_a = Scales{Scales::each, true};
  x.scale_b = Scales{Scales::each, true, {.single = true}};
  expect_right_under_each_schedule(x);
}

}  // namespace
}  // namespace tegula::test
