// The Blackwell kernel. Compiling takes the time, so each case here has a kernel that others share,
// unless TEGULA_TEST_ALL=1 asks for every configuration that the planner lists.
#include <set>

#include <gmock/gmock.h>

#include <tegula/program.hpp>

#include "base/environment.hpp"
#include "ops/gemm/prepared.hpp"
#include "support/devices.hpp"
#include "support/gemm_data.hpp"
#include "support/parallel.hpp"

namespace tegula::test {
namespace {

using enum DataType;
using testing::HasSubstr;

constexpr Placement ragged = {.pitch_multiple = 1, .offset = 1};

bool tries_everything() { return environment("TEGULA_TEST_ALL") == "1"; }

// Each type, layout and fusion, with ragged edges. A block or a pair has several tiles.
std::vector<GemmCase> varied_cases() {
  std::vector<GemmCase> cases;
  const auto add = [&](DataType input, DataType output, bool is_transposed) -> GemmCase& {
    return cases.emplace_back(GemmCase{.m = 400,
                                       .n = 272,
                                       .k = 600 / size_of(input),
                                       .input = input,
                                       .output = output,
                                       .a = is_transposed ? aligned_columns : aligned_rows,
                                       .b = is_transposed ? aligned_rows : aligned_columns,
                                       .d = aligned_rows,
                                       .max_sms = 4});
  };
  add(bf16, bf16, false).batch = 2;
  add(f16, f32, true).beta = 2;
  add(f16, f16, false).a = ragged;
  cases.back().d = ragged;
  cases.back().integers = false;
  add(f32, f32, true).precision = Precision::tf32;
  add(e5m2, e4m3, true).alpha = 0.0625;
  add(e4m3, bf16, false).scale_a = Scales{Scales::each};
  cases.back().scale_b = Scales{Scales::each};
  add(i8, i32, true);
  for (const bool is_transposed : {false, true}) {
    add(bf16, bf16, is_transposed).gate = is_transposed ? aligned_rows : aligned_columns;
    cases.back().epilogue = "gate_acc per_column + save relu acc * matrix:bf16 +";
  }
  add(bf16, bf16, false).axis = Groups::Axis::m;
  cases.back().offsets = {3, 3, 290, 395};
  return cases;
}

// The case in each of the family's configurations that the planner lists, the best first.
std::vector<GemmCase> configured(GemmCase x, plan::DeviceDescription device) {
  device.allows_untried_code = true;
  std::vector<GemmCase> cases;
  for (const auto& [config, seconds] : plan::rank(ops::problem_of(args_of(x)), device)) {
    if (config.family().name() == "blackwell") cases.emplace_back(x).config = to_string(config);
  }
  return cases;
}

bool is_paired(const GemmCase& x) { return plan::parse_config(x.config).value().cluster.m == 2; }

// The varied cases, by turns on one block and on a pair.
std::vector<GemmCase> sample_for(const plan::DeviceDescription& device) {
  std::vector<GemmCase> sample;
  for (const GemmCase& x : varied_cases()) {
    if (x.input == i8 && !device.has_tcgen05_for_int8()) continue;
    const std::vector<GemmCase> all = configured(x, device);
    const auto chosen = std::ranges::find(all, sample.size() % 2 == 1, is_paired);
    if (chosen == all.end()) {
      ADD_FAILURE() << "The planner lists too little for " << to_string(x);
    } else if (tries_everything()) {
      sample.insert(sample.end(), all.begin(), all.end());
    } else {
      sample.push_back(*chosen);
    }
  }
  return sample;
}

class Blackwell : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    if (!IsSkipped() && !description().has_tcgen05()) GTEST_SKIP() << "not Blackwell";
  }

  const plan::DeviceDescription& description() const { return device().backend().description(); }
};

TEGULA_TEST_ON(Blackwell, "emulated:sm_100a", "cuda:0");

TEST_P(Blackwell, TakesEveryTypeLayoutAndFusion) {
  expect_right(device(), sample_for(description()));
}

TEST_P(Blackwell, BothRingsWrapAtEveryPlace) {
  std::vector<GemmCase> cases;
  for (const char* config :
       {"blackwell tile=128x192x64 stages=2", "blackwell tile=128x192x64 stages=3 cluster=2x1x1"}) {
    for (int steps = 1; steps <= 7; ++steps)
      cases.push_back({.m = 270, .n = 392, .k = 64 * steps - 5, .max_sms = 2, .config = config});
  }
  expect_right(device(), cases);
}

// With 20 rows, the second block of each pair has none.
TEST_P(Blackwell, StreamsTheLastWave) {
  std::vector<GemmCase> cases;
  for (const std::string cluster : {"", " cluster=2x1x1"}) {
    for (const auto& [m, k, sms, stream] :
         {std::array{270, 700, 8, 3}, {140, 330, 0, 2}, {20, 2500, 0, 40}}) {
      cases.push_back({.m = m,
                       .n = 520,
                       .k = k,
                       .max_sms = sms,
                       .config = "blackwell tile=128x192x64 stages=3 stream=" +
                                 std::to_string(stream) + cluster});
    }
  }
  expect_right(device(), cases);
}

class BlackwellNvrtc : public WithCompiler {
 protected:
  static plan::DeviceDescription card() {
    plan::DeviceDescription device = plan::describe_architecture("b200");
    device.arch = GetParam();
    return device;
  }

  static runtime::KernelSource source_of(const GemmCase& x) {
    return ops::gemm_source(ops::problem_of(args_of(x)), plan::parse_config(x.config).value());
  }
};

TEGULA_TEST_ON(BlackwellNvrtc, "sm_100a", "sm_103a");

TEST_P(BlackwellNvrtc, NoKernelSpills) {
  std::set<std::string> seen;
  std::vector<runtime::KernelSource> sources;
  for (const GemmCase& x : sample_for(card())) {
    if (seen.insert(source_of(x).text).second) sources.push_back(source_of(x));
  }
  in_parallel(sources.size(), [&](size_t i) {
    const runtime::KernelSource& source = sources[i];
    const KernelResources used =
        Program(source.text).compile(GetParam(), source.entry).kernels.at(0);
    EXPECT_GT(used.registers, 0) << source.text;
    EXPECT_EQ(used.spill_bytes, 0) << source.text;
    EXPECT_EQ(used.stack_bytes, 0) << source.text;
    EXPECT_EQ(used.warnings, std::vector<std::string>{}) << source.text;
  });
}

// The toolkit has no disassembler. But for the target without the suffix, the assembler names each
// of these instructions that it finds in the compiler's output.
std::string objections_to(const runtime::KernelSource& source, std::string_view arch) {
  try {
    Program(source.text).compile(arch.substr(0, arch.size() - 1), source.entry);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

TEST_P(BlackwellNvrtc, TheOutputHasTheInstructions) {
  const std::string found =
      objections_to(source_of({.m = 512,
                               .n = 512,
                               .k = 512,
                               .config = "blackwell tile=128x256x64 stages=6 cluster=2x1x1"}),
                    GetParam());
  for (const char* instruction :
       {"tcgen05.alloc", "tcgen05.mma", "tcgen05.commit", "tcgen05.fence", "tcgen05.ld",
        "tcgen05.wait", "tcgen05.dealloc", "cta_group::2"}) {
    EXPECT_THAT(found, HasSubstr(instruction));
  }
}

class BlockScaledNvrtc : public WithCompiler {};

TEGULA_TEST_ON(BlockScaledNvrtc, "sm_120a");

TEST_P(BlockScaledNvrtc, Fp8TakesTheInstructionWithoutSpills) {
  plan::DeviceDescription device = plan::describe_architecture(GetParam());
  device.allows_untried_code = true;
  for (const DataType input : {e4m3, e5m2}) {
    const plan::Problem problem =
        ops::problem_of(args_of({.m = 4096, .n = 4096, .k = 4096, .input = input}));
    const runtime::KernelSource source =
        ops::gemm_source(problem, plan::rank(problem, device).front().config);
    EXPECT_EQ(Program(source.text).compile(GetParam(), source.entry).kernels.at(0).spill_bytes, 0);
    EXPECT_THAT(objections_to(source, GetParam()), HasSubstr("block_scale"));
  }
}

}  // namespace
}  // namespace tegula::test
