// The HIP backend's calls, their order and their arguments, against a stand-in for the runtime.
#include <unistd.h>

#include <bit>

#include <gmock/gmock.h>

#include <tegula/gemm.hpp>

#include "backends/registry.hpp"
#include "stand_in.hpp"
#include "support/runtime_fixtures.hpp"

namespace tegula::test {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;

// Values of hipError_t.
constexpr int no_device = 100;
constexpr int no_binary_for_gpu = 209;
constexpr int illegal_address = 700;

const auto stream = std::bit_cast<Stream>(size_t{7});

class Hip : public testing::Test {
 protected:
  Hip() { hip = {}; }

  ~Hip() override {
    EXPECT_EQ(hip.current_device, 0) << "the caller's device is restored";
    EXPECT_EQ(hip.last_error, 0) << "no error is left for the caller to find";
    EXPECT_THAT(hip.calls, testing::Each(testing::Not(HasSubstr("WRONG"))));
  }

  std::vector<std::string> take_calls() { return std::exchange(hip.calls, {}); }

  // That folder has a real runtime, which must lose to the one that this program has loaded.
  ScopedVariable rocm{"ROCM_PATH", TEGULA_AMD_TOOLS};
  ScopedVariable runtime{"TEGULA_HIP_RUNTIME", nullptr};
  StandIn& hip = stand_in();
  const Device device{"hip:1"};
  runtime::Backend& backend = device.backend();
};

TEST_F(Hip, ListsTheGpusThatItSupports) {
  EXPECT_EQ(backend.description().arch, "gfx942");
  EXPECT_EQ(backend.description().warp_size, 64);
  EXPECT_EQ(backend.description().memory_bandwidth, 1024e9);
  EXPECT_EQ(Device("hip:2").backend().description().arch, "gfx1100");
  EXPECT_TRUE(fails_with(ErrorCode::unavailable, "gfx1030", [] { Device("hip:0"); }));
}

TEST_F(Hip, AllocatesCopiesAndFindsMemory) {
  {
    const Buffer buffer(device, std::vector{1, 2, 3});
    EXPECT_THAT(take_calls(), ElementsAre("hipMalloc(12 on device 1)", "hipMemcpy(12)",
                                          "hipStreamSynchronize(device 1, stream 0)"));
    EXPECT_EQ(backends::place_of(buffer.data() + 2).owner(), &backend);
    EXPECT_EQ(backends::place_of(&buffer).owner(), nullptr);
  }
  EXPECT_THAT(take_calls(), ElementsAre("hipFree()"));
  EXPECT_TRUE(
      fails_with(ErrorCode::out_of_memory, "hip:1", [&] { Buffer<int>(device, 1L << 40); }));
}

TEST_F(Hip, LoadsAndLaunchesUnderCapture) {
  hip.is_capturing = true;
  const auto kernel =
      backend.load({.image = "\177ELF", .symbol = "scale", .log = "", .parameter_sizes = {}});
  const void* argument = this;
  void* arguments[] = {&argument};
  kernel->launch({.grid = {2, 3, 4}, .block = {64, 2}, .shared_bytes = 99, .stream = stream},
                 arguments);
  EXPECT_EQ(hip.first_argument, this);
  EXPECT_EQ(kernel->resident_blocks({.block = {64, 2}, .shared_bytes = 99}), 30);
  EXPECT_THAT(
      take_calls(),
      ElementsAre("hipModuleLoadData(device 1)", "hipModuleGetFunction()",
                  "hipModuleLaunchKernel(scale, 2x3x4, 64x2x1, 99 bytes, device 1, stream 7)",
                  "occupancy(128, 99)"));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "2^32",
                         [&] { kernel->launch({.grid = {1U << 26}, .block = {64}}, arguments); }));
  EXPECT_TRUE(fails_with(ErrorCode::unsupported, "no clusters",
                         [&] { kernel->launch({.grid = {2}, .cluster = 2}, arguments); }));
  EXPECT_THAT(take_calls(), testing::IsEmpty());
}

TEST_F(Hip, LoadsAnImageOnceUnlessThatFailed) {
  const runtime::Binary binary = {"\177ELF again", "scale", "", {}};
  hip.failing = "hipModuleLoadData";
  hip.error = no_binary_for_gpu;
  EXPECT_TRUE(fails_with(ErrorCode::unavailable, "load a kernel", [&] { backend.load(binary); }));
  take_calls();
  backend.load(binary);
  backend.load(binary);
  EXPECT_THAT(take_calls(), ElementsAre("hipModuleLoadData(device 1)", "hipModuleGetFunction()",
                                        "hipModuleGetFunction()"));
}

TEST_F(Hip, LeavesNoErrorOfAFailedRelease) {
  hip.error = illegal_address;
  hip.failing = "hipFree";
  backend.allocate(1);
  EXPECT_EQ(hip.last_error, 0);
  hip.failing = "hipFreeAsync";
  backend.with_workspace(stream, 1, [](std::byte*) {});
  EXPECT_EQ(hip.failing, "");
}

TEST_F(Hip, ReportsAFaultAndReturnsTheWorkspace) {
  hip.failing = "hipStreamSynchronize";
  hip.error = illegal_address;
  EXPECT_TRUE(fails_with(ErrorCode::device_fault, "hipErrorIllegalAddress", [&] {
    backend.with_workspace(stream, 100, [&](std::byte*) { device.synchronize(stream); });
  }));
  EXPECT_EQ(take_calls().back(), "hipFreeAsync(device 1, stream 7)");
}

TEST_F(Hip, RunsAProductWhereItsDataLives) {
  if (backend.compiler().version().empty()) GTEST_SKIP() << "hipRTC is not installed";
  // So little of D and so much of K make the planner split it, which needs a workspace.
  constexpr int k = 65536;
  const Buffer<half_t> a(device, size_t{16} * k);
  const Buffer<float> d(device, 256);
  take_calls();
  hip.is_capturing = true;
  gemm({.a = row_major(a.data(), 16, k),
        .b = col_major(a.data(), k, 16),
        .d = row_major(d.data(), 16, 16),
        .stream = stream});
  const std::vector<std::string> calls = take_calls();
  ASSERT_EQ(calls.size(), 8);
  EXPECT_THAT(std::vector(calls.begin() + 4, calls.end()),
              ElementsAre("hipMallocAsync(device 1, stream 7)",
                          ContainsRegex("Launch.*_gemm_f16.* 256x1x1, .*device 1, stream 7"),
                          ContainsRegex("Launch.*add_partial_sums.*device 1, stream 7"),
                          "hipFreeAsync(device 1, stream 7)"));
  EXPECT_EQ(hip.first_argument, d.data());
}

// HIP is looked for once, so these need a new process. That runs the test from the top.
void expect_no_gpu(const char* library, std::string_view reason) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto look = [&] {
    const ScopedVariable runtime("TEGULA_HIP_RUNTIME", library);
    stand_in().failing = "hipGetDeviceCount";
    stand_in().error = no_device;
    const bool fails = fails_with(ErrorCode::unavailable, reason, [] { Device("hip:99"); });
    _exit(fails && stand_in().last_error == 0 ? 0 : 1);
  };
  EXPECT_EXIT(look(), testing::ExitedWithCode(0), "");
}

TEST(AbsentHip, HasNoRuntime) { expect_no_gpu("/no/such/libamdhip64.so", "no runtime of HIP"); }

TEST(AbsentHip, HasNoGpu) { expect_no_gpu(TEGULA_STAND_IN, "HIP 6.3.42134 sees 0 GPUs"); }

// The real runtime has every function that the backend looks up.
TEST(AbsentHip, HasARealRuntimeThatLacksTheGpu) {
  const char* const library = TEGULA_AMD_TOOLS "/lib/libamdhip64.so.6";
  if (!std::filesystem::exists(library)) GTEST_SKIP() << "run scripts/install-amd-tools";
  // It may need a newer C++ library than the system's.
  const ScopedVariable preloaded("LD_PRELOAD", TEGULA_AMD_TOOLS "/lib/libstdc++.so.6");
  expect_no_gpu(library, "HIP 6.3.42134 sees");
}

}  // namespace
}  // namespace tegula::test
