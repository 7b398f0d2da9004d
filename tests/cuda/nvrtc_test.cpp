// The real compiler, with no GPU.
#include <sys/resource.h>
#include <unistd.h>

#include <future>

#include <fstream>

#include <tegula/program.hpp>

#include "backends/registry.hpp"
#include "base/thread_stack.hpp"
#include "runtime/kernel_cache.hpp"
#include "runtime/ptx.hpp"
#include "support/runtime_fixtures.hpp"

namespace tegula::test {
namespace {

class Nvrtc : public WithEmptyCache {
 protected:
  void SetUp() override {
    if (compiler.version().empty()) GTEST_SKIP() << "NVRTC is not installed";
  }

  const runtime::Compiler& compiler = backends::compiler_for("sm_90");
};

TEST_F(Nvrtc, FindsParameterSizes) {
  const std::string text = R"(
      #include <tegula/device/core/tensor_map.hpp>
      struct Odd { char bytes[3]; };
      __global__ void none() {}
      extern "C" __global__ void many(bool, short, float, double, int* __restrict__, Odd,
                                      const __grid_constant__ tegula::EncodedTensorMap) {}
      __device__ int variable;)";
  EXPECT_EQ(compiler.compile({text, "many"}).parameter_sizes, (std::vector{1, 2, 4, 8, 8, 3, 128}));
  EXPECT_EQ(compiler.compile({text, "none"}).parameter_sizes, std::vector<int>());
  EXPECT_TRUE(fails_with(ErrorCode::compile_failed, "not a kernel", [&] {
    compiler.compile({text, "&variable"});
  }));
  EXPECT_TRUE(fails_with(ErrorCode::compile_failed, "absent", [&] {
    compiler.compile({text, "absent"});
  }));
}

TEST_F(Nvrtc, ReportsResources) {
  const Program program(R"(
      extern "C" __global__ void plain() {}
      extern "C" __global__ void hungry(int* data) {
        __shared__ volatile int shared[100];
        volatile int local[50];
        local[data[0]] = shared[data[1]];
        shared[data[2]] = local[data[3]];
      })");
  EXPECT_EQ(program.compile("sm_80").kernels.size(), 2);
  const CompiledProgram compiled = program.compile("sm_80", "hungry");
  EXPECT_TRUE(compiled.image.starts_with("\177ELF"));
  ASSERT_EQ(compiled.kernels.size(), 1);
  EXPECT_GT(compiled.kernels[0].registers, 0);
  EXPECT_EQ(compiled.kernels[0].static_shared_bytes, 400);
  EXPECT_EQ(compiled.kernels[0].stack_bytes, 200);
}

TEST_F(Nvrtc, ReportsTheAssemblersWarnings) {
  const Program program(
      R"(__global__ void unbounded() { asm volatile("setmaxnreg.dec.sync.aligned.u32 40;"); })");
  EXPECT_EQ(program.compile("sm_90a").kernels.at(0).warnings.size(), 1);
}

TEST_F(Nvrtc, LeavesTheProcesssStackLimitAlone) {
  const auto stack_limit = [] {
    rlimit limit = {};
    getrlimit(RLIMIT_STACK, &limit);
    return limit.rlim_cur;
  };
  const rlim_t before = stack_limit();
  const auto done = std::async(std::launch::async, [&] { compiler.compile({"", ""}); });
  while (done.wait_for(std::chrono::microseconds(100)) != std::future_status::ready) {
    ASSERT_EQ(stack_limit(), before);
  }
}

TEST_F(Nvrtc, CompilesADeepExpressionForAThreadWithLittleStack) {
  std::string value = std::string(120, '(') + "*x";
  for (int i = 0; i < 120; ++i) value += " * *x + 1)";
  const Program program("__global__ void deep(float* x) { *x = " + value + "; }");
  run_with_stack(size_t{128} << 10, [&] { EXPECT_EQ(program.compile("sm_80").kernels.size(), 1); });
}

TEST(PtxasLog, GivesEachKernelItsOwnFindings) {
  const std::vector<KernelResources> kernels = runtime::kernel_resources(
      "ptxas info    : (C7510) Potential Performance Loss: serialized in the function 'b'\n"
      "ptxas info    : Compiling entry function 'a' for 'sm_90a'\n"
      "ptxas info    : Used 4 registers, used 0 barriers\n"
      "ptxas info    : Compiling entry function 'b' for 'sm_90a'\n"
      "ptxas         .     24 bytes stack frame, 20 bytes spill stores, 36 bytes spill loads\n"
      "ptxas info    : Used 168 registers, used 1 barriers, 24 bytes cumulative stack size\n");
  ASSERT_EQ(kernels.size(), 2);
  EXPECT_TRUE(kernels[0].warnings.empty());
  EXPECT_EQ(kernels[1].warnings.size(), 1);
  EXPECT_EQ(kernels[1].registers, 168);
  EXPECT_EQ(kernels[1].spill_bytes, 20);
}

TEST_F(Nvrtc, RefusesUnknownArchitectures) {
  for (const char* arch : {"sm_75", "sm_", "sm_90 -G", "hopper"}) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, arch, [&] { Program("").compile(arch); }));
  }
  EXPECT_TRUE(
      fails_with(ErrorCode::compile_failed, "sm_999", [] { Program("").compile("sm_999"); }));
}

// NVRTC is looked for once, so its absence needs a new process. That runs this test from the top.
TEST(AbsentNvrtc, LeavesAWarmCacheWorking) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const ScopedVariable absent("TEGULA_NVRTC", "/no/such/libnvrtc.so");
  const auto run_without_nvrtc = [] {
    std::string folder = testing::TempDir() + "tegula-XXXXXX";
    const ScopedVariable cache("TEGULA_CACHE_DIR", mkdtemp(folder.data()));
    runtime::DiskCache(folder).store(backends::compiler_for("sm_80"), {"warm", ""},
                                     {"cubin", "", "", {}, "NVRTC 12.6"});
    const bool hits = Program("warm").compile("sm_80").image == "cubin";
    const bool advises = fails_with(ErrorCode::unavailable, "Install the CUDA toolkit",
                                    [] { Program("cold").compile("sm_80"); });
    std::filesystem::remove_all(folder);
    _exit(hits && advises ? 0 : 1);
  };
  EXPECT_EXIT(run_without_nvrtc(), testing::ExitedWithCode(0), "");
}

// A folder that looks like a toolkit of that version, whose library cannot be loaded.
void make_toolkit(const std::filesystem::path& root, const char* version) {
  std::filesystem::create_directories(root / "lib64");
  std::ofstream(root / "lib64/libnvrtc.so.12").put(0);
  std::ofstream(root / "lib64" / (std::string("libnvrtc-builtins.so.") + version)).put(0);
}

TEST_F(Nvrtc, PassesOverToolkitsThatAreTooOld) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run_with_old_toolkits = [] {
    std::string folder = testing::TempDir() + "tegula-XXXXXX";
    const ScopedVariable cache("TEGULA_CACHE_DIR", mkdtemp(folder.data()));
    make_toolkit(folder + "/old", "12.4");
    make_toolkit(folder + "/newer", "12.8");
    const ScopedVariable loader("LD_LIBRARY_PATH", nullptr);
    const ScopedVariable home("CUDA_HOME", folder + "/old");
    const ScopedVariable path("CUDA_PATH", folder + "/newer");
    const bool is_right = Program("__global__ void k() {}").compile("sm_103").kernels.size() == 1;
    std::filesystem::remove_all(folder);
    _exit(is_right ? 0 : 1);
  };
  EXPECT_EXIT(run_with_old_toolkits(), testing::ExitedWithCode(0), "");
}

TEST_F(Nvrtc, SaysWhatToInstallForAnArchitectureThatItLacks) {
  EXPECT_TRUE(fails_with(ErrorCode::compile_failed, "pip install -U nvidia-cuda-nvrtc",
                         [] { Program("__global__ void k() {}").compile("sm_990"); }));
}

}  // namespace
}  // namespace tegula::test
