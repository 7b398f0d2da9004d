// Memory and streams whose place is not plain to see. This file has a default stream for each
// thread.
#define CUDA_API_PER_THREAD_DEFAULT_STREAM 1

#include <unistd.h>

#include <gmock/gmock.h>

#include <tegula/tegula.hpp>

#include "backends/cuda/gpu.hpp"
#include "backends/cuda/handles.hpp"
#include "backends/cuda/timing.hpp"
#include "support/devices.hpp"
#include "support/runtime_fixtures.hpp"

namespace tegula::backends::cuda {
namespace {

constexpr int side = 32;
constexpr size_t bytes = sizeof(float) * side * side;

GemmArgs square(const float* x, float* d) {
  return {
      .a = row_major(x, side, side), .b = row_major(x, side, side), .d = row_major(d, side, side)};
}

TEST(PerThreadDefaultStream, IsWhatNullMeansHere) {
  EXPECT_EQ(static_cast<CUstream>(GemmArgs{}.stream), CU_STREAM_PER_THREAD);
  EXPECT_EQ(static_cast<CUstream>(PlanArgs{.stream = nullptr}.stream), CU_STREAM_PER_THREAD);
  EXPECT_EQ(static_cast<CUstream>(PlanArgs{.stream = CU_STREAM_LEGACY}.stream), CU_STREAM_LEGACY);
}

class Placement : public test::OnDevice {
 protected:
  Buffer<float> twos() const { return {device(), std::vector<float>(side * side, 2)}; }
};

TEGULA_TEST_ON(Placement, "cuda:0");

TEST_P(Placement, TheDefaultStreamOfAThreadIsCaptured) {
  const ContextScope scope(gpu_of(device().backend()));
  const Buffer x = twos();
  const Buffer d = twos();
  check(driver().cuStreamBeginCapture(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_GLOBAL),
        "begin");
  gemm(square(x.data(), d.data()));
  CUgraph graph = nullptr;
  check(driver().cuStreamEndCapture(CU_STREAM_PER_THREAD, &graph), "end");
  size_t nodes = 0;
  driver().cuGraphGetNodes(graph, nullptr, &nodes);
  driver().cuGraphDestroy(graph);
  EXPECT_GE(nodes, 1);
  EXPECT_EQ(d.read()[0], 2);
}

TEST_P(Placement, MemoryThatAGraphAllocatesIsTheGpus) {
  const Buffer x = twos();
  const Buffer d = twos();
  GraphTimer graph(device());
  graph.capture([&](Stream stream) {
    const auto on = static_cast<CUstream>(stream);
    CUdeviceptr address = 0;
    check(TEGULA_DRIVER_FUNCTION(cuMemAllocAsync, 11020)(&address, 2 * bytes, on), "allocate");
    auto* const own = reinterpret_cast<float*>(address);
    for (GemmArgs args : {square(x.data(), own), square(own, own + side * side),
                          square(own + side * side, d.data())}) {
      args.stream = stream;
      gemm(args);
    }
    check(driver().cuMemFreeAsync(address, on), "free");

    std::vector<float> host(2 * side * side);
    GemmArgs args = square(host.data(), host.data() + side * side);
    args.stream = stream;
    EXPECT_TRUE(test::fails_with(ErrorCode::invalid_argument, "host memory", [&] { gemm(args); }));
  });
  graph.replay();
  EXPECT_EQ(d.read()[0], 0x1p43F);
}

TEST_P(Placement, TheCpuWaitsForAStreamThatCopiesIntoPinnedMemory) {
  const ContextScope scope(gpu_of(device().backend()));
  const Buffer x = twos();
  void* pinned = nullptr;
  check(TEGULA_DRIVER_FUNCTION(cuMemAllocHost, 3020)(&pinned, bytes), "pin");
  const OwnedStream own = make_stream();
  for (CUstream stream : {own.get(), CU_STREAM_LEGACY}) {
    std::fill_n(static_cast<float*>(pinned), side * side, 0);
    const CUhostFn pause = [](void*) { usleep(200'000); };
    check(TEGULA_DRIVER_FUNCTION(cuLaunchHostFunc, 10000)(stream, pause, nullptr), "pause");
    check(TEGULA_DRIVER_FUNCTION(cuMemcpyAsync, 4000)(address_of(pinned), address_of(x.data()),
                                                      bytes, stream),
          "copy");
    std::vector<float> d(side * side);
    GemmArgs args = square(static_cast<float*>(pinned), d.data());
    args.stream = stream;
    gemm(args);
    EXPECT_THAT(d, testing::Each(4 * side));
  }
  TEGULA_DRIVER_FUNCTION(cuMemFreeHost, 2000)(pinned);
}

}  // namespace
}  // namespace tegula::backends::cuda
