// Contexts, threads, capture and workspaces on a real GPU.
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <thread>

#include <tegula/program.hpp>
#include <tegula/tune.hpp>

#include "backends/cuda/gpu.hpp"
#include "backends/cuda/handles.hpp"
#include "backends/cuda/signals.hpp"
#include "backends/cuda/timing.hpp"
#include "backends/cuda/workspaces.hpp"
#include "backends/registry.hpp"
#include "base/files.hpp"
#include "support/devices.hpp"
#include "support/runtime_fixtures.hpp"

namespace tegula::backends::cuda {
namespace {

using test::fails_with;

constexpr const char* probes = "tests/cuda/kernels/probes.cu";
constexpr size_t mib = size_t{1} << 20;

CUcontext current_context() {
  CUcontext context = nullptr;
  check(driver().cuCtxGetCurrent(&context), "read the context");
  return context;
}

class Backend : public test::OnDevice {
 protected:
  runtime::Backend& backend() const { return device().backend(); }

  const Gpu& gpu() const { return gpu_of(backend()); }

  Kernel kernel(const char* entry) const {
    return Program::from_file(probes).kernel(device(), entry);
  }

  Buffer<int> zero() const { return {device(), std::vector{0}}; }

  size_t used_bytes() const {
    const ContextScope scope(gpu());
    size_t free = 0;
    size_t total = 0;
    check(TEGULA_DRIVER_FUNCTION(cuMemGetInfo, 3020)(&free, &total), "measure memory");
    return total - free;
  }

  // Adds `value` to `*sum` by way of a workspace, and returns where that was.
  void* add_through_workspace(Stream stream, int* sum, int value, size_t bytes = 4) const {
    const LaunchArgs launch = {.dependent = true, .stream = stream};
    void* used = nullptr;
    backend().with_workspace(stream, bytes, [&](std::byte* workspace) {
      used = workspace;
      kernel("set").launch(launch, workspace + bytes - 4, value);
      kernel("add").launch(launch, sum, workspace + bytes - 4);
    });
    return used;
  }
};

TEST_P(Backend, DescribesItsDevice) {
  const plan::DeviceDescription& description = backend().description();
  EXPECT_TRUE(description.arch.starts_with("sm_"));
  EXPECT_GT(description.shared_bytes_per_sm, description.shared_bytes_per_block);
  EXPECT_GT(description.memory_bandwidth, 1e10);
  EXPECT_LT(description.memory_bandwidth, 1e14);
  EXPECT_GT(description.clock_rate, 1e8);
}

TEST_P(Backend, KnowsWhoseMemoryItIs) {
  const ContextScope scope(gpu());
  void* pinned = nullptr;
  CUdeviceptr managed = 0;
  check(TEGULA_DRIVER_FUNCTION(cuMemAllocHost, 3020)(&pinned, 4), "pin");
  check(TEGULA_DRIVER_FUNCTION(cuMemAllocManaged, 6000)(&managed, 4, CU_MEM_ATTACH_GLOBAL),
        "manage");
  EXPECT_EQ(backends::place_of(&pinned).owner(), nullptr);
  EXPECT_EQ(backends::place_of(pinned).owner(), nullptr);
  EXPECT_EQ(backends::place_of(reinterpret_cast<void*>(managed)).owner(), &backend());
  TEGULA_DRIVER_FUNCTION(cuMemFreeHost, 2000)(pinned);
  driver().cuMemFree(managed);
}

TEST_P(Backend, WorksOnAThreadWithNoContext) {
  const Buffer sum = zero();
  std::jthread([&] {
    EXPECT_EQ(backends::place_of(sum.data()).owner(), &backend());
    EXPECT_NO_THROW(backend().encode({.rank = 1, .address = sum.data(), .dims = {4}, .box = {16}}));
    EXPECT_NO_THROW(add_through_workspace(nullptr, sum.data(), 5));
    EXPECT_EQ(current_context(), nullptr);
  }).join();
  EXPECT_EQ(sum.read()[0], 5);
}

TEST_P(Backend, WorksInTheCallersContextsAndLeavesThemCurrent) {
  for (int round = 1; round <= 2; ++round) {
    CUcontext own = nullptr;
    check(TEGULA_DRIVER_FUNCTION(cuCtxCreate, 11040)(&own, nullptr, 0, 0, gpu().device()),
          "create");
    const Buffer sum = zero();  // outlives its context
    add_through_workspace(nullptr, sum.data(), round);
    EXPECT_EQ(sum.read()[0], round);
    EXPECT_EQ(current_context(), own);
    check(TEGULA_DRIVER_FUNCTION(cuCtxDestroy, 4000)(own), "destroy");
  }
}

TEST_P(Backend, LaunchesClustersWithAllTheSharedMemory) {
  if (!backend().description().has_wgmma()) GTEST_SKIP() << "clusters of 16 need Hopper";
  for (const int cluster : {2, 16}) {
    const Buffer<int> ranks(device(), 16);
    const LaunchArgs launch = {.grid = {16},
                               .cluster = cluster,
                               .shared_bytes = backend().description().shared_bytes_per_block};
    kernel("record_rank").launch(launch, ranks.data());
    EXPECT_EQ(ranks.read()[15], cluster - 1);
    EXPECT_GE(kernel("record_rank").resident_blocks(launch), cluster);
    EXPECT_LE(kernel("record_rank").resident_blocks(launch), backend().description().sm_count);
  }
}

TEST_P(Backend, LendsWorkspacesInEachStreamsOrder) {
  const Buffer sum = zero();
  const Buffer other_sum = zero();
  const GraphTimer first(device());
  const GraphTimer second(device());
  add_through_workspace(first.stream(), sum.data(), 1);
  add_through_workspace(first.stream(), sum.data(), 2);
  add_through_workspace(second.stream(), other_sum.data(), 9);
  add_through_workspace(first.stream(), sum.data(), 4, 40 * mib);
  EXPECT_TRUE(fails_with(ErrorCode::out_of_memory, "bytes", [&] {
    add_through_workspace(first.stream(), sum.data(), 0, size_t{1} << 45);
  }));
  add_through_workspace(first.stream(), sum.data(), 8);
  device().synchronize(first.stream());
  device().synchronize(second.stream());
  EXPECT_EQ(sum.read()[0], 15);
  EXPECT_EQ(other_sum.read()[0], 9);
}

TEST_P(Backend, KeepsThreadsApartOnOneStreamHandle) {
  for (const Stream stream : {Stream{nullptr}, Stream{CU_STREAM_PER_THREAD}}) {
    const Buffer sums(device(), std::vector(4, 0));
    std::vector<std::jthread> threads;
    for (int i = 0; i < 4; ++i) {
      threads.emplace_back([&, i] {
        for (int round = 0; round < 200; ++round) add_through_workspace(stream, sums.data() + i, i);
        device().synchronize(stream);
      });
    }
    threads.clear();
    EXPECT_EQ(sums.read(), (std::vector{0, 200, 400, 600}));
  }
}

TEST_P(Backend, KeepsAtMost64MiBOnceTheWorkIsDone) {
  const Buffer sums(device(), std::vector(8, 0));
  add_through_workspace(nullptr, sums.data(), 0);
  device().synchronize();
  const size_t most = used_bytes() + MemoryPool::kept_bytes;
  {
    std::deque<GraphTimer> graphs;
    for (int i = 0; i < 8; ++i) {
      GraphTimer& graph = graphs.emplace_back(device());
      add_through_workspace(graph.stream(), sums.data() + i, 3, 200 * mib);
      graph.capture([&](Stream on) { add_through_workspace(on, sums.data() + i, 4, 200 * mib); });
      graph.replay();
    }
    while (!graphs.empty()) graphs.pop_back();
  }
  EXPECT_EQ(sums.read(), std::vector(8, 7));
  // The driver says that a graph is gone on a thread of its own.
  for (int tries = 0; tries < 500 && used_bytes() > most; ++tries) usleep(10'000);
  EXPECT_LE(used_bytes(), most);
}

TEST_P(Backend, TwoExecutablesOfOneGraphKeepOutOfEachOthersWorkspace) {
  const ContextScope scope(gpu());
  const Buffer clashes = zero();
  const std::array streams = {make_stream(), make_stream()};
  CUstream first = streams[0].get();
  const Kernel occupy = kernel("occupy");
  check(driver().cuStreamBeginCapture(first, CU_STREAM_CAPTURE_MODE_GLOBAL), "capture");
  for (int value = 0; value < 3; ++value) {
    backend().with_workspace(first, 4, [&](std::byte* workspace) {
      occupy.launch({.stream = first}, workspace, value, clashes.data());
    });
  }
  CUgraph graph = nullptr;
  check(driver().cuStreamEndCapture(first, &graph), "capture");
  std::array<CUgraphExec, 2> executables = {};
  for (CUgraphExec& executable : executables)
    check(driver().cuGraphInstantiateWithFlags(&executable, graph, 0), "instantiate");
  driver().cuGraphDestroy(graph);
  for (int i = 0; i < 40; ++i)
    check(driver().cuGraphLaunch(executables[i % 2], streams[i % 2].get()), "launch");
  for (const OwnedStream& stream : streams) device().synchronize(stream.get());
  for (CUgraphExec executable : executables) driver().cuGraphExecDestroy(executable);
  EXPECT_EQ(clashes.read()[0], 0);
}

TEST_P(Backend, AGraphStartsAProductEarlyOnlyAfterAKernelThatSignals) {
  if (!gpu().has_clusters()) GTEST_SKIP() << "it has no dependent launch";
  const ContextScope scope(gpu());
  const Buffer cell = zero();
  const Buffer<float> matrices(device(), std::vector<float>(32));
  const OwnedStream stream = make_stream();
  const Kernel set = kernel("set");
  const auto other = [&](bool dependent) {
    set.launch({.dependent = dependent, .stream = stream.get()}, cell.data(), 1);
  };
  const auto product = [&] {
    gemm({.a = row_major(matrices.data(), 4, 4),
          .b = row_major(matrices.data(), 4, 4),
          .d = row_major(matrices.data() + 16, 4, 4),
          .stream = stream.get()});
  };
  const auto last_starts_early = [&] {
    CUstreamCaptureStatus status = {};
    const CUgraphNode* last = nullptr;
    size_t count = 0;
    check(driver().cuStreamGetCaptureInfo(stream.get(), &status, nullptr, nullptr, &last, &count),
          "capture");
    return starts_early(*last);
  };
  check(driver().cuStreamBeginCapture(stream.get(), CU_STREAM_CAPTURE_MODE_GLOBAL), "capture");
  other(false);
  product();
  EXPECT_FALSE(last_starts_early());
  product();
  EXPECT_TRUE(last_starts_early());
  other(false);
  other(true);
  EXPECT_TRUE(last_starts_early());
  product();
  EXPECT_TRUE(last_starts_early());
  CUgraph graph = nullptr;
  check(driver().cuStreamEndCapture(stream.get(), &graph), "capture");
  driver().cuGraphDestroy(graph);
}

TEST_P(Backend, GivesAGraphItsOwnWorkspace) {
  const Buffer sum = zero();
  GraphTimer graph(device());
  std::vector<void*> blocks;
  graph.capture([&](Stream stream) {
    for (const size_t bytes : {mib, mib / 2, 20 * mib}) {
      blocks.push_back(add_through_workspace(stream, sum.data(), 1, bytes));
    }
  });
  EXPECT_EQ(graph.node_count(), 6 + 2);  // and one event, to wait for and to record
  EXPECT_EQ(blocks[1], blocks[0]);
  EXPECT_NE(blocks[2], blocks[0]);

  EXPECT_NE(add_through_workspace(graph.stream(), sum.data(), 100), blocks[0]);
  EXPECT_GT(graph.replay(5), 0);
  EXPECT_EQ(sum.read()[0], 115);
}

TEST_P(Backend, TakesWorkspacesBackFromGraphs) {
  const Buffer sum = zero();
  GraphTimer graph(device());
  // Together they would need more memory than a GPU has.
  for (int round = 0; round < 1000; ++round) {
    graph.capture([&](Stream stream) { add_through_workspace(stream, sum.data(), 1, 256 * mib); });
    graph.replay();
  }
  EXPECT_EQ(sum.read()[0], 1000);
}

TEST_P(Backend, CompilesUnderCaptureAndNeverUnloadsWhatAGraphUses) {
  const Buffer cell = zero();
  GraphTimer graph(device());
  graph.capture([&](Stream stream) {
    const auto set = backend().load(backend().compiler().compile({read_file(probes, mib), "set"}));
    int* pointer = cell.data();
    int value = 42;
    std::array<void*, 2> arguments = {&pointer, &value};
    set->launch({.stream = stream}, arguments.data());
  });
  graph.replay();
  EXPECT_EQ(cell.read()[0], 42);
}

// Python's collector can drop a kernel at any moment.
TEST_P(Backend, UnloadsAKernelWithoutBreakingACapture) {
  const Buffer sum = zero();
  const Buffer cell = zero();
  auto set = backend().load(backend().compiler().compile({read_file(probes, mib), "set"}));
  int* pointer = cell.data();
  int value = 42;
  std::array<void*, 2> arguments = {&pointer, &value};
  set->launch({}, arguments.data());
  EXPECT_EQ(cell.read()[0], 42);
  GraphTimer graph(device());
  graph.capture([&](Stream stream) {
    add_through_workspace(stream, sum.data(), 1);
    set.reset();
    add_through_workspace(stream, sum.data(), 10);
  });
  graph.replay();
  EXPECT_EQ(sum.read()[0], 11);
}

TEST_P(Backend, GrowsAWorkspaceWhileAnotherStreamIsCaptured) {
  const Buffer sum = zero();
  const GraphTimer other(device());
  add_through_workspace(other.stream(), sum.data(), 1);
  GraphTimer graph(device());
  graph.capture([&](Stream stream) {
    add_through_workspace(stream, sum.data(), 10);
    add_through_workspace(other.stream(), sum.data(), 100, 20 * mib);
  });
  device().synchronize(other.stream());
  graph.replay();
  EXPECT_EQ(sum.read()[0], 111);
}

TEST_P(Backend, AMillionProductsLeaveMemoryFlat) {
  constexpr int64_t side = 256;
  const Buffer inputs(device(), std::vector<half_t>(2 * side * side, 1));
  const Buffer<half_t> output(device(), 2 * side * side);
  // The odd depths take a workspace.
  const auto product = [&](int64_t call) -> GemmArgs {
    const int64_t m = 1 + call % 61;
    const int64_t k = call % 7 == 0 ? side - 1 : side;
    const int64_t offset = 64 * (call % 1021);
    return {.a = row_major(inputs.data() + offset, m, k),
            .b = col_major(inputs.data(), k, side),
            .d = row_major(output.data() + offset, m, side)};
  };
  const ContextScope scope(gpu());
  const auto memory_after = [&](int64_t calls) {
    for (int64_t call = 0; call < calls; ++call) gemm(product(call));
    device().synchronize();
    return std::pair(mallinfo2().uordblks, used_bytes());
  };
  std::vector<GemmArgs> every_shape(size_t{61} * 7);
  for (int64_t call = 0; call < std::ssize(every_shape); ++call) every_shape[call] = product(call);
  warm(every_shape);

  const auto [host_before, device_before] = memory_after(10'000);
  const auto [host_after, device_after] = memory_after(1'000'000);
  EXPECT_LT(host_after, host_before + mib);
  EXPECT_LE(device_after, device_before);
}

TEST_P(Backend, NamesBothVersionsWhenTheDriverRefusesABinary) {
  const char* other = backend().description().arch.starts_with("sm_8") ? "sm_90a" : "sm_80";
  runtime::Binary binary = backends::compiler_for(other).compile({read_file(probes, mib), "set"});
  binary.compiler = "NVRTC 99.0";
  EXPECT_TRUE(fails_with(ErrorCode::unavailable,
                         driver_version() + ", refuses a kernel made by NVRTC 99.0",
                         [&] { backend().load(binary); }));
}

// A fault ruins its process, so this runs in a new one.
TEST_P(Backend, BlamesAPendingFaultOnTheEarlierKernel) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto launch_after_a_fault = [&] {
    const Buffer cell = zero();
    const Kernel set = kernel("set");
    kernel("fault").launch({});
    const auto blames_it = [](const auto& call) {
      return fails_with(ErrorCode::device_fault, "an earlier kernel", call);
    };
    const bool right = blames_it([&] { device().synchronize(); }) &&
                       blames_it([&] { set.launch({}, cell.data(), 1); });
    _exit(right ? 0 : 1);
  };
  EXPECT_EXIT(launch_after_a_fault(), testing::ExitedWithCode(0), "");
}

TEGULA_TEST_ON(Backend, "cuda:0");

}  // namespace
}  // namespace tegula::backends::cuda
