// Compiles the kernels with the real NVRTC, with no GPU, and reads the assembler's report.
#include <set>

#include <gtest/gtest.h>

#include <tegula/program.hpp>

#include "ops/gemm/launches.hpp"
#include "plan/planner.hpp"
#include "support/devices.hpp"
#include "support/parallel.hpp"

namespace tegula::test {
namespace {

constexpr kernels::OperandFormat tf32_format = {DataType::f32, kernels::Multiplied::tf32};

using plan::Order;

class Nvrtc : public WithCompiler {
 protected:
  // Adds the kernels of a problem's first `count` candidates.
  void add(const plan::Problem& problem, size_t count, std::string_view family = "") {
    std::vector<plan::Candidate> ranked = rank(problem, plan::describe_architecture(GetParam()));
    if (!family.empty()) {
      std::erase_if(ranked, [&](const auto& one) { return one.config.family().name() != family; });
      EXPECT_FALSE(ranked.empty()) << family;
    }
    ranked.resize(std::min(count, ranked.size()));
    for (const plan::Candidate& candidate : ranked) {
      for (const auto& source : ops::kernel_sources(problem, candidate.config)) {
        if (seen_.insert(source.text).second) sources_.push_back(source);
      }
    }
  }

  void expect_clean() const {
    in_parallel(sources_.size(), [&](size_t i) {
      const runtime::KernelSource& source = sources_[i];
      const KernelResources used =
          Program(source.text).compile(GetParam(), source.entry).kernels.at(0);
      EXPECT_GT(used.registers, 0) << source.text;
      EXPECT_EQ(used.spill_bytes, 0) << source.text;
      EXPECT_EQ(used.stack_bytes, 0) << source.text;
      EXPECT_EQ(used.warnings, std::vector<std::string>{}) << source.text;
    });
  }

 private:
  std::set<std::string> seen_;
  std::vector<runtime::KernelSource> sources_;
};

INSTANTIATE_TEST_SUITE_P(, Nvrtc, testing::Values("sm_80", "sm_89", "sm_90a", "sm_100", "sm_120"),
                         [](const auto& info) { return info.param; });

TEST_P(Nvrtc, EveryKernelHasNoSpillsStackOrSerialisedWgmma) {
  const plan::Operand unaligned = {.order = Order::mn_major, .aligned = false};
  constexpr size_t all = SIZE_MAX;
  add({.m = 1000, .n = 1000, .k = 4096}, all);
  // The variant that needs the most registers.
  add({.m = 1000,
       .n = 1000,
       .k = 4096,
       .a_format = {DataType::f16},
       .b_format = {DataType::f16},
       .output = DataType::f32,
       .a = unaligned,
       .b = {.order = Order::mn_major},
       .d = {.aligned = false},
       .reads_c = true},
      all);
  add({.m = 4096, .n = 4096, .k = 4096, .reads_c = true}, 1);
  add({.m = 4096, .n = 4095, .k = 512, .d = {.aligned = false}}, 1);
  expect_clean();
}

TEST_P(Nvrtc, GroupedKernelsKeepTheirSumsInRegisters) {
  for (const auto grouping : {kernels::Grouping::m, kernels::Grouping::k}) {
    for (const bool reads_c : {false, true}) {
      add({.batch = 4,
           .m = 2000,
           .n = 2048,
           .k = 2048,
           .output = DataType::f32,
           .a = {.aligned = grouping == kernels::Grouping::m},
           .b = {.order = Order::mn_major},
           .reads_c = reads_c,
           .grouping = grouping},
          3);
    }
  }
  expect_clean();
}

TEST_P(Nvrtc, GatheringTf32SerialisesNoWgmma) {
  add(
      {
          .m = 1000,
          .n = 1000,
          .k = 4096,
          .a_format = tf32_format,
          .b_format = tf32_format,
          .output = DataType::f32,
          .b = {.order = Order::mn_major},
      },
      100);
  expect_clean();
}

TEST_P(Nvrtc, TurningTf32AndAlternatingFp8SerialiseNoWgmma) {
  if (std::string_view(GetParam()) != "sm_90a") GTEST_SKIP() << "it has no wgmma";
  const plan::Operand transposed = {.order = Order::mn_major};
  add({.batch = 200,
       .m = 256,
       .n = 256,
       .k = 512,
       .a_format = tf32_format,
       .b_format = tf32_format,
       .output = DataType::f32,
       .a = transposed,
       .b = transposed},
      30, "hopper");
  add({.m = 100, .n = 1000, .k = 4096, .a_format = {DataType::e4m3}, .b_format = {DataType::e4m3}},
      30, "hopper");
  expect_clean();
}

TEST_P(Nvrtc, DecodingWeightsSerialisesNoWgmma) {
  using enum DataType;
  const auto packed = [](int m, DataType type, const Packing& packing) -> plan::Problem {
    return {.m = m,
            .n = 8192,
            .k = 4096,
            .a_format = {type},
            .b_format = {.stored = type, .packing = packing},
            .output = type};
  };
  const bool is_hopper = std::string_view(GetParam()) == "sm_90a";
  add(packed(100, bf16, {WeightFormat::int4, 64, bf16, false, true}), is_hopper ? SIZE_MAX : 1);
  // These need the most registers.
  for (const int m : {16, 2000}) {
    if (is_hopper || m == 16) add(packed(m, bf16, {WeightFormat::int8, 16, f32, true}), 2);
    if (is_hopper) add(packed(m, f16, {WeightFormat::nvfp4, 16, e4m3}), 2);
  }
  add({.m = 256, .n = 256, .k = 512, .a_format = {e5m2}, .b_format = {e4m3}}, 1);
  expect_clean();
}

TEST_P(Nvrtc, SideOutputsFitInRegisters) {
  using kernels::Term;
  for (const Term total : {Term::row_sum, Term::column_max}) {
    add({.m = 2048,
         .n = 8192,
         .k = 1024,
         .epilogue = {{Term::acc}, {Term::row_max}, {Term::exp}, {total}}},
        std::string_view(GetParam()) == "sm_90a" ? 3 : 1);
  }
  expect_clean();
}

TEST_P(Nvrtc, TheKernelsForNarrowProductsTakeEveryType) {
  using enum DataType;
  for (const auto& [input, output] :
       {std::pair{bf16, bf16}, {f32, f32}, {f64, f64}, {e4m3, f16}, {i8, i32}}) {
    for (const char* family : {"thin", "direct", "solo"}) {
      add({.batch = 9000,
           .m = 7,
           .n = 9,
           .k = 11,
           .a_format = {input},
           .b_format = {input},
           .output = output},
          1, family);
    }
  }
  expect_clean();
}

TEST_P(Nvrtc, TheLargestTilesOfF32AndF64HaveNoSpills) {
  for (const DataType type : {DataType::f32, DataType::f64}) {
    plan::Problem problem = {
        .m = 4096, .n = 4096, .k = 4096, .a_format = {type}, .b_format = {type}, .output = type};
    add(problem, 1);
    problem.gated = true;
    problem.epilogue = {{kernels::Term::acc}, {kernels::Term::gate_acc}, {kernels::Term::multiply}};
    add(problem, 1);
  }
  expect_clean();
}

}  // namespace
}  // namespace tegula::test
