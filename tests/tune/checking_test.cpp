// The check that benchmarks and the tuner rely on.
#include <algorithm>
#include <numeric>

#include "ops/gemm/cpu.hpp"
#include "support/devices.hpp"
#include "tools/shape_file.hpp"
#include "tune/workbench.hpp"

namespace tegula::tuning {
namespace {

using epilogue::acc;
using epilogue::gate_acc;
using Change = std::function<void(GemmArgs&)>;

GemmArgs product(const std::string& columns, const std::string& values) {
  return model_of(
      tools::parse_shapes("m,n,k," + columns + "\n70,136,200," + values, "").shapes.at(0));
}

class Checking : public test::OnDevice {
 protected:
  // On the emulator this runs the kernels that a GPU runs.
  void load(const GemmArgs& model) {
    runtime::Backend& backend = device().backend();
    if (!bench_) {
      bench_.emplace(device(), ops::runs_kernels(backend.description())
                                   ? make_kernel_checker(backend)
                                   : make_host_checker());
    }
    bench_->load(model);
    const Verdict right = verdict([](GemmArgs&) {});
    EXPECT_EQ(right.wrong, "");
    error = right.error;
  }

  Verdict verdict(const Change& change) {
    // The CPU does the emulator's product, which spares a compile.
    const Device worker = device().backend().uses_host_memory() ? Device("cpu") : device();
    return bench_->check([&](GemmArgs args) {
      change(args);
      args.options.device = worker;
      gemm(args);
    });
  }

  bool finds(const Change& change) { return !verdict(change).wrong.empty(); }

  double error = 0;

 private:
  std::optional<Workbench> bench_;
};

TEST_P(Checking, PassesTheRightProductAndFindsEachWrongOne) {
  load(product("batch,out_dtype", "2,f32"));
  EXPECT_LT(error, 1e-6);
  const Verdict too_large = verdict([](GemmArgs& args) { args.alpha = 1.01; });
  EXPECT_NE(too_large.wrong, "");
  EXPECT_NEAR(too_large.error, 0.01, 1e-5);
  EXPECT_TRUE(finds([](GemmArgs& args) { args.a.columns = --args.b.rows; }));
  // What an earlier run left in D must not pass for this one's work.
  EXPECT_FALSE(finds([](GemmArgs&) {}));
  const std::string last_row = verdict([](GemmArgs& args) { args.a.rows = --args.d.rows; }).wrong;
  EXPECT_TRUE(last_row.starts_with(
      "272 of 19040 elements are wrong; the first, at batch 0 row 69 column 0, is"))
      << last_row;
}

TEST_P(Checking, FollowsEpiloguesAndWhatTheySave) {
  using kernels::Term;
  const auto with = [](Term old, Term replacement) {
    return [=](GemmArgs& args) {
      std::vector<detail::EpilogueStep> steps = args.epilogue.steps();
      std::ranges::find(steps, old, &detail::EpilogueStep::term)->term = replacement;
      args.epilogue = epilogue::Expression(steps);
    };
  };
  load(product("epilogue", "bias+save+gelu_tanh+residual"));
  EXPECT_TRUE(finds(with(Term::gelu_tanh, Term::relu)));
  EXPECT_TRUE(verdict(with(Term::save, Term::relu)).wrong.starts_with("in a saved output"));

  // Some of these divisors are too near 0 to tell their quotient.
  GemmArgs custom = product("dtype,gate", "f16,yes");
  custom.epilogue = gelu(-acc) / gate_acc - 2 * relu(acc);
  load(custom);
  EXPECT_TRUE(finds(with(Term::subtract, Term::add)));
}

TEST_P(Checking, FollowsGatesAndScales) {
  for (const std::string types : {"e4m3,block,", "i8,row,", "e4m3,tensor,f32"}) {
    SCOPED_TRACE(types);
    load(product("gate,dtype,scales,out_dtype", "silu," + types));
    EXPECT_TRUE(finds([](GemmArgs& args) { std::swap(args.b, args.gate); }));
    EXPECT_TRUE(finds([](GemmArgs& args) { args.scale_gate = args.scale_b; }));
    EXPECT_TRUE(finds([](GemmArgs& args) { args.scale_a = {}; }));
  }
}

TEST_P(Checking, FollowsGroups) {
  load(product("groups,epilogue", "3,bias"));
  EXPECT_TRUE(finds([](GemmArgs& args) { args.b.batch_stride = 0; }));
  load(product("groups,group_axis,dtype,scales", "3,k,e4m3,block"));
  EXPECT_TRUE(finds([](GemmArgs& args) { args.d.batch = --args.groups->count; }));
}

TEST_P(Checking, AllowsForOutputsThatSaturateOrOverflow) {
  for (const char* output : {"e4m3", "f16"}) {
    GemmArgs model = product("out_dtype,dtype", output + std::string(",f16"));
    model.epilogue = acc * acc * acc * acc;
    load(model);
    EXPECT_TRUE(finds([](GemmArgs& args) { args.epilogue = -args.epilogue; }));
  }
}

TEGULA_TEST_ON(Checking, "cpu", "emulated:sm_80", "cuda:0");

TEST_P(Checking, AllowsForStepsThatOverflow) {
  GemmArgs model = product("out_dtype,dtype", "bf16,bf16");
  model.epilogue = exp(acc * 20);
  load(model);
  EXPECT_TRUE(finds([](GemmArgs& args) { args.epilogue = -args.epilogue; }));
}

TEST(UnevenOffsets, ShareEveryRowUnevenly) {
  std::vector<int32_t> sizes = uneven_offsets(128, 32768);
  EXPECT_EQ(sizes.back(), 32768);
  std::adjacent_difference(sizes.begin(), sizes.end(), sizes.begin());
  EXPECT_GE(std::ranges::min(sizes), 0);
  EXPECT_LT(std::ranges::min(sizes), 256 / 2);
  EXPECT_GT(std::ranges::max(sizes), 256 * 2);
}

}  // namespace
}  // namespace tegula::tuning
