// Products in the caller's own contexts, and on several GPUs.
#include "backends/cuda/gpu.hpp"
#include "support/devices.hpp"
#include "support/gemm_data.hpp"
#include "support/runtime_fixtures.hpp"

namespace tegula::backends::cuda {
namespace {

class Contexts : public test::OnDevice {};

TEGULA_TEST_ON(Contexts, "cuda:0");

TEST_P(Contexts, TwoInTurnGetRightProductsAndStayCurrent) {
  std::array<CUcontext, 2> contexts = {};
  for (CUcontext& context : contexts) {
    const CUdevice gpu = gpu_of(device().backend()).device();
    check(TEGULA_DRIVER_FUNCTION(cuCtxCreate, 11040)(&context, nullptr, 0, 0, gpu), "create");
    check(driver().cuCtxPopCurrent(&context), "pop");
  }
  // It needs a workspace, which belongs to a context.
  const test::GemmCase product = {.m = 40, .n = 72, .k = 40001, .a = {.pitch_multiple = 1}};
  for (int turn = 0; turn < 4; ++turn) {
    check(driver().cuCtxPushCurrent(contexts.at(turn % 2)), "push");
    EXPECT_EQ(verdict_on(device(), product), "");
    CUcontext current = nullptr;
    check(driver().cuCtxPopCurrent(&current), "pop");
    EXPECT_EQ(current, contexts.at(turn % 2));
  }
  for (CUcontext context : contexts) {
    check(TEGULA_DRIVER_FUNCTION(cuCtxDestroy, 4000)(context), "destroy");
  }
}

TEST_P(Contexts, ProductsGoOnAfterTheDeviceIsReset) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto around_a_reset = [&] {
    const test::GemmCase product = {.m = 40, .n = 72, .k = 40001, .a = {.pitch_multiple = 1}};
    std::string verdicts = verdict_on(device(), product);
    const CUdevice gpu = gpu_of(device().backend()).device();
    check(TEGULA_DRIVER_FUNCTION(cuDevicePrimaryCtxReset, 11000)(gpu), "reset");
    verdicts += verdict_on(device(), product);
    std::fputs(verdicts.c_str(), stderr);
    std::exit(verdicts.empty() ? 0 : 1);
  };
  EXPECT_EXIT(around_a_reset(), testing::ExitedWithCode(0), "");
}

class SecondGpu : public test::OnDevice {};

TEGULA_TEST_ON(SecondGpu, "cuda:1");

TEST_P(SecondGpu, OperandsOnDifferentDevicesAreRefused) {
  const test::GemmData data(Device("cuda:0"), {.m = 8, .n = 8, .k = 8});
  const Buffer<bfloat16_t> elsewhere(device(), 64);
  GemmArgs args = data.args();
  args.b.data = elsewhere.data();
  EXPECT_TRUE(test::fails_with(ErrorCode::invalid_argument, "b is on cuda:1, but d is on cuda:0",
                               [&] { gemm(args); }));
}

}  // namespace
}  // namespace tegula::backends::cuda
