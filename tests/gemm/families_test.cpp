// One small product for each kind of kernel and schedule, for scripts/sanitize-kernels to watch.
#include <algorithm>

#include "ops/gemm/prepared.hpp"
#include "support/devices.hpp"
#include "support/gemm_data.hpp"
#include "support/schedules.hpp"

namespace tegula::test {
namespace {

using enum DataType;

// Two tiles each way, with ragged edges, and more steps than a ring of three has stages.
const GemmCase plain = {
    .m = 141, .n = 152, .k = 400, .a = aligned_rows, .b = aligned_columns, .beta = 1, .max_sms = 3};

constexpr Placement ragged = {.pitch_multiple = 1, .offset = 1};

std::vector<GemmCase> each_type_and_fusion() {
  std::vector<GemmCase> cases;
  const auto add = [&](DataType input, DataType output) -> GemmCase& {
    GemmCase& x = cases.emplace_back(plain);
    x.input = input;
    x.output = output;
    return x;
  };
  add(bf16, bf16).a = ragged;
  cases.back().d = ragged;
  add(f32, f32).precision = Precision::tf32x3;
  add(f32, f32).precision = Precision::tf32;
  cases.back().a = aligned_columns;
  cases.back().b = aligned_rows;
  add(f64, f64);
  add(i8, i32);
  add(e4m3, bf16).scale_a = Scales{Scales::each, true};
  cases.back().scale_b = Scales{Scales::blocks, true};
  add(bf16, bf16).gate = aligned_columns;
  cases.back().epilogue = "gate_acc per_column + save relu acc *";
  add(bf16, bf16).axis = Groups::Axis::m;
  cases.back().offsets = {3, 3, 135};
  add(bf16, f32).axis = Groups::Axis::k;
  cases.back().offsets = {70, 70, 390};
  cases.back().a = aligned_columns;
  cases.back().b = aligned_rows;
  return cases;
}

class Families : public OnDevice {
 protected:
  const plan::DeviceDescription& gpu() const { return device().backend().description(); }

  // Each type and fusion that the family has, in the planner's favourite configuration.
  std::vector<GemmCase> cases_of(std::string_view family) const {
    std::vector<GemmCase> cases;
    for (GemmCase x : each_type_and_fusion()) {
      for (const auto& [config, seconds] : plan::rank(ops::problem_of(args_of(x)), gpu())) {
        if (config.family().name() != family) continue;
        x.config = to_string(config);
        cases.push_back(x);
        break;
      }
    }
    return cases;
  }

  void add_each_schedule(std::vector<GemmCase>& cases, const char* kernel) const {
    GemmCase x = plain;
    x.max_sms = 0;
    const plan::Config config = plan::parse_config(kernel).value();
    const auto schedules = schedules_of(config, ops::problem_of(args_of(x)), gpu());
    EXPECT_FALSE(schedules.empty()) << kernel;
    for (const plan::Config& schedule : schedules) {
      x.config = to_string(schedule);
      cases.push_back(x);
    }
    // Here a block has several tiles.
    cases.emplace_back(plain).config = kernel;
  }
};

TEGULA_TEST_ON(Families, "cuda:0");

TEST_P(Families, Hopper) {
  if (!gpu().has_wgmma()) GTEST_SKIP() << "not Hopper";
  std::vector<GemmCase> cases = cases_of("hopper");
  add_each_schedule(cases, "hopper tile=128x128x64 consumers=2 stages=3");
  add_each_schedule(cases, "hopper tile=64x128x64 consumers=2 ping_pong stages=3");
  add_each_schedule(cases, "hopper tile=48x64x128 swapped stages=3");
  expect_right(device(), cases);
}

TEST_P(Families, Portable) {
  std::vector<GemmCase> cases = cases_of("portable");
  add_each_schedule(cases, "portable tile=64x64x64 stages=3");
  expect_right(device(), cases);
}

TEST_P(Families, Narrow) {
  for (const auto& [batch, m, n, k] :
       {std::array{37, 7, 5, 3}, {1, 300, 1, 210}, {1, 5, 7, 9000}, {1, 5, 9, 9000}}) {
    const GemmCase x = {.m = m, .n = n, .k = k, .batch = batch, .a = ragged, .b = aligned_columns};
    for (const char* family : {"thin", "solo"})
      expect_right(device(), spread_over_family(family, x, device(), 1));
    // Its threads need a K to share, and it takes few vectors.
    if (k > 3 && n < 9) expect_right(device(), spread_over_family("direct", x, device(), 1));
  }
}

}  // namespace
}  // namespace tegula::test
