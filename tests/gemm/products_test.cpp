// tegula::gemm with the planner's own choices, on every device.
#include <array>
#include <cstdlib>
#include <random>

#include "support/devices.hpp"
#include "support/gemm_case.hpp"

namespace tegula::test {
namespace {

class Products : public OnDevice {
 protected:
  bool on_gpu() const { return device().name().starts_with("cuda"); }
};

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

// Draws sizes that favour the small and the just-past-a-tile, and strides of every kind.
class CaseGenerator {
 public:
  explicit CaseGenerator(unsigned seed) : random_(seed) {}

  GemmCase draw(int largest) {
    GemmCase x = {.m = size(largest), .n = size(largest), .k = size(2 * largest)};
    x.batch = chance(4) && int64_t{x.m} * x.n * x.k < 10'000'000 ? 2 + below(4) : 1;
    x.input = chance(4) ? DataType::f16 : DataType::bf16;
    x.output = chance(4) ? DataType::f32 : x.input;
    x.a = placement(true);
    x.b = placement(true);
    x.c = placement(true);
    x.d = placement(false);
    x.in_place = chance(2);
    x.alpha = chance(2) ? 1 : -0.5;
    x.beta = chance(4) ? 2 : 0;
    x.max_sms = chance(4) ? 1 + below(20) : 0;
    x.integers = !chance(3);
    return x;
  }

 private:
  int below(int limit) { return static_cast<int>(random_() % limit); }

  bool chance(int one_in) { return below(one_in) == 0; }

  int size(int largest) {
    const int value = 1 + below(chance(3) ? 40 : largest);
    if (chance(2)) return detail::round_up(value, 8);
    return chance(3) ? value / 64 * 64 + 1 + below(2) * 63 : value;
  }

  Placement placement(bool may_broadcast) {
    Placement placement = {.column_major = chance(2),
                           .padding = 8 * below(3),
                           .broadcast = may_broadcast && chance(6)};
    if (chance(6)) placement.padding = below(8);
    if (chance(10)) placement.offset = below(8);
    if (chance(30)) placement.step = chance(2) ? 2 : -1;
    return placement;
  }

  std::mt19937 random_;
};

TEST_P(Products, SeededRandomShapesLayoutsAndStrides) {
  // On the emulator nearly every case is a kernel of its own, and compiling is what takes the time.
  const int count = on_gpu() ? 400 : device().name() == "cpu" ? 100 : 12;
  CaseGenerator generator(20261225);
  std::vector<GemmCase> cases(count);
  for (GemmCase& product : cases) product = generator.draw(on_gpu() ? 900 : 200);
  expect_right(device(), cases);
}

}  // namespace
}  // namespace tegula::test
