#include <gmock/gmock.h>

#include <tegula/program.hpp>
#include <tegula/tegula.hpp>

#include "ops/gemm/prepared.hpp"
#include "support/devices.hpp"
#include "support/gemm_data.hpp"

namespace tegula::test {
namespace {

using epilogue::acc;
using epilogue::Expression;
using epilogue::matrix;
using epilogue::per_column;
using epilogue::per_row;
using epilogue::per_tensor;
using enum DataType;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Epilogues : public OnDevice {
 protected:
  // Uses every kind of term and operation.
  void expect_fused(GemmCase x) const {
    x.alpha = 0.25;
    x.epilogue =
        "acc per_row * per_column:bf16 + gelu 3 * acc negate silu 4 / - "
        "acc per_tensor * gelu_tanh + matrix:f16 relu +";
    x.tensors.column_major = true;
    expect_right(device(), {x});
  }
};

TEGULA_TEST_ON(Epilogues, "cpu", "emulated:sm_90a", "cuda:0", TEGULA_EMULATED_AMD);

TEST_P(Epilogues, ApplyToEveryTypeAndLayout) {
  expect_fused({.m = 70,
                .n = 45,
                .k = 72,
                .batch = 2,
                .input = f16,
                .output = f16,
                .d = {.column_major = true},
                .beta = 2});
  expect_fused({.m = 70, .n = 40, .k = 144, .input = e4m3, .output = f16});
  expect_fused({.m = 20, .n = 40, .k = 144, .input = i8, .output = f32});
  expect_fused({.m = 20, .n = 41, .k = 50, .input = f64, .output = f64});
}

TEST_P(Epilogues, ApplyOnceWhateverTheSchedule) {
  if (!device().backend().description().has_wgmma()) GTEST_SKIP() << "not Hopper";
  for (const char* config : {"hopper tile=128x256x64 consumers=2 stages=3",
                             "hopper tile=16x64x128 swapped stages=4 cluster=1x1x2",
                             "hopper tile=16x64x128 swapped stages=4 stream=2"}) {
    expect_fused(
        {.m = 141, .n = 72, .k = 260, .input = f16, .output = f16, .beta = 1, .config = config});
  }
}

TEST_P(Epilogues, StageMatricesOfTheResultsTypeAtAnyPlacement) {
  if (!device().backend().description().has_wgmma()) GTEST_SKIP() << "not Hopper";
  constexpr Placement ragged = {.pitch_multiple = 1};
  std::vector<GemmCase> cases;
  for (const auto& [output, config] :
       {std::pair{bf16, "hopper tile=128x72x64 consumers=2 stages=3"},
        {bf16, "hopper tile=40x128x64 swapped stages=3"},
        {f32, "hopper tile=64x64x64 consumers=2 ping_pong stages=3"},
        {f32, "hopper tile=24x64x64 swapped stages=3"}}) {
    const std::string term = " matrix:" + std::string(tegula::to_string(output));
    for (const Placement& placement :
         {aligned_rows, aligned_columns, ragged, Placement{.offset = 1}, Placement{.step = -1}}) {
      GemmCase x = {.m = 141, .n = 85, .k = 72, .batch = 2, .output = output, .config = config};
      x.d = x.saved = ragged;
      x.tensors = x.c = placement;
      x.epilogue = "acc" + term + " * save" + term + " - save" + term + " +";
      cases.push_back(x);
      x.beta = 2;
      cases.push_back(x);
    }
  }
  expect_right(device(), cases);
}

TEST_P(Epilogues, OneTermMayBeUsedTwiceAndAPlanMayBeGivenTwo) {
  constexpr int size = 24;
  const auto filled = [&](float value) {
    return Buffer(device(), std::vector<half_t>(size * size, value));
  };
  const Buffer ones = filled(1), twos = filled(2), fives = filled(5), d = filled(0);
  const auto square = [](const Buffer<half_t>& x) { return row_major(x.data(), size, size); };
  const Expression two = matrix(square(twos)), five = matrix(square(fives));
  const Plan plan({.a = square(ones),
                   .b = square(ones),
                   .d = square(d),
                   .options = {.device = device()},
                   .epilogue = (acc + five) * two - five});
  const auto is_all = [](float value) { return testing::Each(testing::Eq(value)); };
  PlanArgs args = {.a = ones.data(), .b = ones.data(), .d = d.data()};
  plan.run(args);
  EXPECT_THAT(d.read(), is_all((size + 5) * 2 - 5));
  const Expression other = (acc + five) * two - matrix(square(ones));
  args.epilogue = other;
  plan.run(args);
  EXPECT_THAT(d.read(), is_all((size + 5) * 2 - 1));
}

TEST_P(Epilogues, SignsMayMeetAnyOperator) {
  for (const bool batch_invariant : {false, true}) {
    expect_right(device(), {{.m = 20,
                             .n = 24,
                             .k = 16,
                             .input = f16,
                             .output = f32,
                             .batch_invariant = batch_invariant,
                             .epilogue = "acc acc negate - acc negate negate + acc negate * "
                                         "4 negate / negate 3 negate - per_row negate negate -"}});
  }
}

TEST_P(Epilogues, FunctionsHoldOverTheWholeRangeAndKeepNaN) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const std::vector<float> inputs = {0,  1e-6F, -1e-3F, 0.3F, -0.7F,    2,         -5, 12,
                                     80, -80,   200,    -200, infinity, -infinity, NAN};
  const auto n = std::ssize(inputs);
  const Buffer x(device(), inputs);
  const Buffer zeros(device(), std::vector<half_t>(8 * n, 0.0F));
  const Buffer<float> d(device(), n);
  const Expression value = acc + per_column(x.data(), n);
  const auto expect = [&](const Expression& expression, double (*exact)(double)) {
    gemm({.a = row_major(zeros.data(), 1, 8),
          .b = col_major(zeros.data(), 8, n),
          .d = row_major(d.data(), 1, n),
          .options = {.device = device()},
          .epilogue = expression});
    const std::vector<float> found = d.read();
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto wanted = static_cast<float>(exact(inputs[i]));
      const float roundings = 4 + std::min(std::abs(inputs[i]), 80.0F);
      EXPECT_TRUE(std::isnan(wanted) ? std::isnan(found[i])
                                     : found[i] == wanted ||
                                           std::abs(found[i] / wanted - 1) <= roundings * 0x1p-23)
          << inputs[i] << " gives " << found[i] << ", not " << wanted;
    }
  };
  expect(sigmoid(value), [](double v) { return 1 / (1 + std::exp(-v)); });
  expect(tanh(value), [](double v) { return std::tanh(v); });
  expect(exp(value), [](double v) { return std::exp(v); });
  expect(min(max(value, -1), 6), [](double v) { return std::clamp(v, -1.0, 6.0); });
  expect(max(-1, min(6, value)), [](double v) { return std::clamp(v, -1.0, 6.0); });
}

TEST_P(Epilogues, ScalarsAndTensorsAreArgumentsOfAPlan) {
  const Buffer ones(device(), std::vector<half_t>(16, 1.0F));
  const Buffer bias(device(), std::vector<float>{1, 2, 3, 4});
  const Buffer<float> d(device(), 2);
  GemmArgs args = {.a = row_major(ones.data(), 1, 8),
                   .b = col_major(ones.data(), 8, 2),
                   .d = row_major(d.data(), 1, 2),
                   .options = {.device = device()},
                   .epilogue = 2 * acc + per_column(bias.data(), 2)};
  const Plan plan(args);
  plan.run({.a = ones.data(), .b = ones.data(), .d = d.data()});
  EXPECT_EQ(d.read(), (std::vector<float>{17, 18}));

  const plan::Problem planned = ops::problem_of(args);
  args.epilogue = 5 * acc + per_column(bias.data() + 2, 2);
  EXPECT_TRUE(ops::problem_of(args) == planned);
  plan.run({.a = ones.data(), .b = ones.data(), .d = d.data(), .epilogue = args.epilogue});
  EXPECT_EQ(d.read(), (std::vector<float>{43, 44}));
}

TEST(EpilogueChecks, NameWhatIsRefused) {
  std::vector<float> memory(100);
  float* const base = memory.data();
  const auto refuses = [&](const Expression& expression, const char* words) {
    const auto call = [&] {
      gemm({.a = row_major(base, 4, 2),
            .b = row_major(base, 2, 5),
            .d = row_major(base + 50, 4, 5),
            .options = {.device = Device("cpu")},
            .epilogue = expression});
    };
    EXPECT_THAT(call, ThrowsMessage<Error>(HasSubstr(words)));
  };
  refuses(acc + per_column(base, 4), "per_column is 1 x 4, but a is 4 x 2 and b is 2 x 5");
  refuses(acc * per_row(base, 5), "It must be 4 x 1");
  refuses(acc * per_tensor(static_cast<float*>(nullptr)), "per_tensor.data is null");
  refuses(acc + matrix(row_major(base + 40, 4, 5)), "overlaps matrix");

  const auto doubling = [] {
    Expression x = acc;
    for (int i = 0; i < 64; ++i) x = x + x;
  };
  EXPECT_THAT(doubling, ThrowsMessage<Error>(HasSubstr("may have 128")));
}

class FusedNvrtc : public WithCompiler {};

INSTANTIATE_TEST_SUITE_P(, FusedNvrtc, testing::Values("sm_80", "sm_90a"),
                         [](const auto& info) { return info.param; });

TEST_P(FusedNvrtc, EveryTypeCompilesWithoutSpillsOrSerialisedWgmma) {
  const std::string fused = "acc per_column:bf16 + gelu 2 *";
  for (GemmCase x :
       std::vector<GemmCase>{{.epilogue = fused},
                             {.epilogue = "acc per_column:bf16 + gelu_tanh"},
                             {.gate = aligned_columns},
                             {.axis = Groups::Axis::m, .offsets = std::vector<int32_t>(16)},
                             {.input = e4m3},
                             {.input = e5m2, .fast_accumulation = true, .epilogue = fused},
                             {.input = i8, .output = i32},
                             {.input = f32, .output = f32},
                             {.input = f32, .output = f32, .precision = Precision::tf32},
                             {.input = f64, .output = f64}}) {
    x.m = x.n = 4096;
    x.k = 1024;
    const plan::Problem problem = ops::problem_of(args_of(x));
    const plan::Config config =
        plan::rank(problem, plan::describe_architecture(GetParam())).front().config;
    const runtime::KernelSource source = ops::gemm_source(problem, config);
    const KernelResources used =
        Program(source.text).compile(GetParam(), source.entry).kernels.at(0);
    EXPECT_EQ(used.spill_bytes, 0) << source.text;
    EXPECT_EQ(used.warnings, std::vector<std::string>{}) << source.text;
  }
}

// Inlined for each of a thread's sums, it would take minutes to compile.
TEST_P(FusedNvrtc, ALongFormulaIsCompiledOnce) {
  std::string formula = "acc";
  for (int i = 0; i < 127; ++i) formula += " gelu";
  const plan::Problem problem =
      ops::problem_of(args_of({.m = 4096, .n = 4096, .k = 1024, .epilogue = formula}));
  const runtime::KernelSource source = ops::gemm_source(
      problem, plan::rank(problem, plan::describe_architecture(GetParam())).front().config);
  const CompiledProgram compiled = Program(source.text).compile(GetParam(), source.entry);
  EXPECT_LT(compiled.image.size(), 500'000);
  EXPECT_EQ(compiled.kernels.at(0).warnings, std::vector<std::string>{});
}

}  // namespace
}  // namespace tegula::test
