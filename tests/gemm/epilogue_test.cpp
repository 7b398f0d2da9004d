// Fused epilogues, against the plain product finished here in double precision.
#include <cmath>
#include <numbers>

#include <gmock/gmock.h>

#include <tegula/program.hpp>
#include <tegula/tegula.hpp>

#include "ops/prepared_gemm.hpp"
#include "support/devices.hpp"
#include "support/gemm_case.hpp"
#include "tune/error_bound.hpp"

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

// A tensor of eighths from -1 to 1, which every type here holds.
struct Tensor {
  Tensor(Device device, DataType type, int batch, int rows, int columns, Placement placement = {})
      : memory(device, type, batch, rows, columns, placement) {
    int count = rows;
    memory.fill([&] { return (count++ * 5 % 17 - 8) / 8.0; });
  }

  GuardedMatrix memory;
};

class Epilogues : public OnDevice {
 protected:
  // Uses every kind of term and operation, on sums that are exact in D's type.
  void expect_fused(GemmCase x) const {
    SCOPED_TRACE(to_string(x));
    x.alpha = 0.25;
    GemmData exact(Device("cpu"), x);
    gemm(exact.args());

    const Tensor one(device(), f32, 1, 1, 1);
    const Tensor scales(device(), f32, x.batch, 1, x.m);
    const Tensor bias(device(), bf16, 1, x.n, 1);
    const Tensor residual(device(), f16, x.batch, x.m, x.n, {.column_major = true});
    GemmData data(device(), x);
    GemmArgs args = data.args();
    args.epilogue = gelu(acc * per_row(scales.memory.view()) + per_column(bias.memory.view())) * 3 -
                    silu(-acc) / 4 + gelu_tanh(acc * per_tensor(one.memory.view())) +
                    relu(matrix(residual.memory.view()));
    if (x.config.empty()) {
      gemm(args);
    } else {
      ops::PreparedGemm(device().backend(), ops::problem_of(args),
                        plan::parse_config(x.config).value())
          .run(args);
    }

    const double factor = one.memory.values(0)[0];
    const std::vector<double> by_column = bias.memory.values(0);
    for (int batch = 0; batch < x.batch; ++batch) {
      const std::vector<double> sums = exact.result(batch);
      const std::vector<double> found = data.result(batch);
      const std::vector<double> by_row = scales.memory.values(batch);
      const std::vector<double> added = residual.memory.values(batch);
      for (size_t i = 0; i < sums.size(); ++i) {
        const double sum = sums[i];
        const double u = sum * by_row[i / x.n] + by_column[i % x.n];
        const double v = sum * factor;
        const double inner = std::sqrt(2 / std::numbers::pi) * (v + 0.044715 * v * v * v);
        const double wanted = 1.5 * u * std::erfc(-u / std::numbers::sqrt2) +
                              sum / (1 + std::exp(sum)) / 4 + v * (1 + std::tanh(inner)) / 2 +
                              std::max(added[i], 0.0);
        const double arithmetic =
            32 * tuning::unit_roundoff(x.output == f64 ? f64 : f32) * (1 + std::abs(sum));
        ASSERT_NEAR(found[i], wanted,
                    arithmetic + tuning::unit_roundoff(x.output) * std::abs(wanted))
            << i;
      }
    }
  }
};

TEGULA_TEST_ON(Epilogues, "cpu", "emulated:sm_90a", "emulated:gfx942", "cuda:0");

TEST_P(Epilogues, ApplyToEveryTypeAndLayout) {
  expect_fused({.m = 70,
                .n = 45,
                .k = 72,
                .batch = 2,
                .input = f16,
                .output = f16,
                .d = {.column_major = true},
                .beta = 2});
  if (device().backend().description().is_amd()) return;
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
  const std::string fused = "gelu(acc + per_column<DataType::bf16>(0)) * scalar(0)";
  for (plan::Problem problem :
       std::vector<plan::Problem>{{.epilogue = fused},
                                  {.input = e4m3},
                                  {.input = e5m2, .fast_accumulation = true, .epilogue = fused},
                                  {.input = i8, .output = i32},
                                  {.input = f32, .output = f32},
                                  {.input = f32, .output = f32, .precision = Precision::tf32},
                                  {.input = f64, .output = f64}}) {
    problem.m = problem.n = problem.k = 4096;
    const plan::Config config =
        plan::rank(problem, plan::describe_architecture(GetParam())).front().config;
    const runtime::KernelSource source = ops::gemm_source(problem, config);
    const KernelResources used =
        Program(source.text).compile(GetParam(), source.entry).kernels.at(0);
    EXPECT_EQ(used.spill_bytes, 0) << source.text;
    EXPECT_EQ(used.warnings, std::vector<std::string>{}) << source.text;
  }
}

}  // namespace
}  // namespace tegula::test
