// Products beside other work on a GPU: streams, graphs and dependent launch.
#include <atomic>
#include <chrono>
#include <cstring>
#include <deque>
#include <latch>
#include <thread>

#include <gmock/gmock.h>

#include <tegula/tegula.hpp>

#include "backends/cuda/timing.hpp"
#include "ops/gemm/plan_cache.hpp"
#include "runtime/kernel_cache.hpp"
#include "support/devices.hpp"
#include "support/gemm_data.hpp"
#include "support/idle_backend.hpp"

namespace tegula::test {
namespace {

using backends::cuda::GraphTimer;

class Streams : public OnDevice {
 protected:
  std::vector<std::byte> bytes_of(const Matrix& d) const {
    std::vector<std::byte> bytes(d.rows * d.row_stride * size_of(d.type));
    detail::copy(device(), bytes.data(), d.data, bytes.size());
    return bytes;
  }
};

TEGULA_TEST_ON(Streams, "cuda:0");

// Its K is split, and A is repacked, so it needs both kinds of workspace.
const GemmCase with_workspace = {.m = 40, .n = 72, .k = 40001, .a = {.pitch_multiple = 1}};

void run_on(Stream stream, GemmArgs args) {
  args.stream = stream;
  gemm(args);
}

// Runs `work` in a new process with an empty cache. It must compile the product's kernel once.
void expect_in_a_cold_process(const std::function<bool()>& work) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto cold = [&] {
    std::string folder = testing::TempDir() + "tegula-XXXXXX";
    const ScopedVariable cache("TEGULA_CACHE_DIR", mkdtemp(folder.data()));
    const ScopedVariable log("TEGULA_LOG", "1");
    const bool is_right = work();
    std::filesystem::remove_all(folder);
    std::exit(is_right ? 0 : 1);
  };
  const std::string compile = "compiled [a-z]+_gemm";
  EXPECT_EXIT(cold(), testing::ExitedWithCode(0),
              testing::AllOf(testing::ContainsRegex(compile),
                             testing::Not(testing::ContainsRegex(compile + ".*" + compile))));
}

TEST_P(Streams, FirstCallOfAProcessInsideAGraphCapture) {
  expect_in_a_cold_process([&] {
    const GemmData data(device(), with_workspace);
    GraphTimer graph(device());
    graph.capture([&](Stream stream) { run_on(stream, data.args()); });
    const bool has_waited = !data.verdict().empty();
    graph.replay(3);
    return has_waited && data.verdict().empty() && workspace_size(data.args()) > 0;
  });
}

TEST_P(Streams, AGraphOutlivesEvictionAndALackOfMemory) {
  GemmData data(device(), with_workspace);
  GraphTimer graph(device());
  graph.capture([&](Stream stream) { run_on(stream, data.args()); });

  ops::forget_plans();
  evict_all_kernels();
  // This frees every workspace that it may.
  EXPECT_TRUE(fails_with(ErrorCode::out_of_memory, "bytes",
                         [&] { Buffer<std::byte>(device(), size_t{1} << 45); }));
  // It would now lie where the graph's workspace did.
  const std::vector<int> filler(workspace_size(data.args()) / sizeof(int), 7);
  const Buffer neighbour(device(), filler);
  graph.replay(2);
  EXPECT_EQ(data.verdict(), "");
  EXPECT_TRUE(neighbour.read() == filler);
  EXPECT_EQ(verdict_on(device(), with_workspace), "");
}

class Threads : public OnDevice {};

TEGULA_TEST_ON(Threads, "emulated:sm_90a", "cuda:0");

TEST_P(Threads, SixteenNewOnesOnAColdCache) {
  expect_in_a_cold_process([&] {
    constexpr int count = 16;
    std::deque<GemmData> data;
    for (int i = 0; i < count; ++i)
      data.emplace_back(device(), GemmCase{.m = 40, .n = 72, .k = 96});
    std::latch start(count);
    std::vector<std::jthread> threads;
    for (const GemmData& own : data) {
      threads.emplace_back([&start, args = own.args()] {
        start.arrive_and_wait();
        gemm(args);
      });
    }
    threads.clear();
    return std::ranges::all_of(data, [](const GemmData& own) { return own.verdict().empty(); });
  });
}

// A capture fails if the host waits for the device, so this also shows that it does not.
TEST_P(Streams, AGraphFollowsOffsetsThatChange) {
  for (const Groups::Axis axis : {Groups::Axis::m, Groups::Axis::k}) {
    GemmData data(device(), {.m = 512,
                             .n = 136,
                             .k = 512,
                             .a = {.column_major = axis == Groups::Axis::k},
                             .b = {},
                             .alpha = 0.125,
                             .gate = Placement{},
                             .axis = axis,
                             .offsets = {0, 0, 0, 0}});
    GraphTimer graph(device());
    graph.capture([&](Stream stream) { run_on(stream, data.args()); });
    for (const std::vector<int32_t>& offsets :
         std::vector<std::vector<int32_t>>{{1, 130, 259, 512},
                                           {0, 0, 0, 0},
                                           {512, 512, 512, 512},
                                           {0, 7, 7, 264},
                                           {300, -1, 900, 5}}) {
      data.reset(offsets);
      graph.replay(2);
      EXPECT_EQ(data.verdict(), "") << testing::PrintToString(offsets);
    }
  }
}

TEST_P(Streams, TwoStreamsAtOnce) {
  const auto work = [&](const GemmCase& product) {
    const GemmData data(device(), product);
    const GemmArgs args = data.args();
    const GraphTimer own(device());
    for (int round = 0; round < 10000; ++round) run_on(own.stream(), args);
    device().synchronize(own.stream());
    EXPECT_EQ(data.verdict(), "");
  };
  const std::jthread third(work, with_workspace);
  const std::jthread first(work, GemmCase{.m = 640, .n = 896, .k = 16384});
  const std::jthread second(work, GemmCase{.m = 640, .n = 896, .k = 16384, .seed = 1});
}

TEST_P(Streams, EndsWhileAnotherKernelHolds32Sms) {
  constexpr int held = 32;
  const plan::DeviceDescription& gpu = device().backend().description();
  if (gpu.sm_count < 2 * held) GTEST_SKIP() << "too few SMs";
  // state[0] counts the blocks that hold an SM. They leave when state[1] is set, or give up.
  const auto holder = runtime::load_cached(device().backend(), {.text = R"(
    __global__ void hold(int* state) {
      atomicAdd(state, 1);
      const volatile int* released = state + 1;
      for (const long long start = clock64(); !*released && clock64() - start < 40000000000;) {}
      atomicAdd(state, -1);
    })",
                                                                .entry = "hold"});
  const GraphTimer own(device());
  const GraphTimer other(device());
  for (const GemmCase& product : {with_workspace, GemmCase{.m = 16, .n = 4096, .k = 2048},
                                  GemmCase{.m = 2048, .n = 4352, .k = 64}}) {
    GemmData data(device(), product);
    // Loading a kernel may wait for all the others.
    run_on(own.stream(), data.args());
    device().synchronize(own.stream());
    data.reset();

    const Buffer state(device(), std::vector{0, 0});
    int* address = state.data();
    void* argument = &address;
    holder->launch({.grid = {held},
                    .block = {1},
                    .shared_bytes = gpu.shared_bytes_per_block,
                    .stream = other.stream()},
                   &argument);
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    while (state.read()[0] < held) {
      ASSERT_TRUE(std::chrono::steady_clock::now() < deadline) << "the SMs were never all held";
    }
    run_on(own.stream(), data.args());
    device().synchronize(own.stream());
    EXPECT_EQ(state.read()[0], held);
    detail::copy(device(), address + 1, &held, sizeof(held));
    device().synchronize(other.stream());
    EXPECT_EQ(data.verdict(), "");
  }
}

TEST_P(Streams, OneBitPatternBesideABusyStream) {
  std::atomic<bool> done = false;
  const std::jthread noise([&] {
    const GemmData data(device(), {.m = 2048, .n = 1024, .k = 512});
    const GraphTimer own(device());
    while (!done) {
      for (int i = 0; i < 50; ++i) run_on(own.stream(), data.args());
      device().synchronize(own.stream());
    }
  });
  GemmData data(device(),
                {.m = 16, .n = 512, .k = 65536, .output = DataType::f32, .integers = false});
  gemm(data.args());
  const std::vector<std::byte> first = bytes_of(data.args().d);
  int differing = 0;
  for (int round = 0; round < 200; ++round) {
    gemm(data.args());
    if (bytes_of(data.args().d) != first) ++differing;
  }
  done = true;
  EXPECT_EQ(differing, 0);
}

TEST_P(Streams, SeesWhatAKernelWritesAfterItHasLetUsStart) {
  const auto late_writer = runtime::load_cached(device().backend(), {.text = R"(
    #include <tegula/device/arch/arch.hpp>
    __global__ void write_late(int4* to, const int4* from, int count) {
      tegula::arch::allow_next_kernel();
      for (const long long start = clock64(); clock64() - start < 2000000;) {}
      for (int i = threadIdx.x; i < count; i += blockDim.x) to[i] = from[i];
    })",
                                                                     .entry = "write_late"});

  const GemmCase plain = {.m = 256,
                          .n = 256,
                          .k = 256,
                          .a = aligned_rows,
                          .b = aligned_columns,
                          .beta = 1,
                          .epilogue = "acc per_column +"};
  std::vector<GemmCase> cases = {plain};
  cases.emplace_back(plain).k = 8;
  cases.emplace_back(plain).b.offset = 1;
  cases.emplace_back(plain).input = DataType::e4m3;
  cases.back().scale_a = cases.back().scale_b = Scales{Scales::blocks, true};
  for (const Groups::Axis axis : {Groups::Axis::m, Groups::Axis::k}) {
    cases.emplace_back(plain).axis = axis;
    cases.back().offsets = {100, 256};
  }
  const GraphTimer own(device());
  for (const GemmCase& x : cases) {
    const GemmData data(device(), x);
    const GemmArgs args = data.args();
    std::byte* to = data.memory().data();
    const size_t bytes = data.memory().size();
    const Buffer<std::byte> kept(device(), bytes);
    std::byte* from = kept.data();
    detail::copy(device(), from, to, bytes);
    // This compiles it and makes its workspace.
    run_on(own.stream(), args);
    device().synchronize(own.stream());
    detail::copy(device(), to, std::vector(bytes, guard_byte).data(), bytes);

    int count = static_cast<int>(bytes / 16);
    std::array<void*, 3> arguments = {&to, &from, &count};
    late_writer->launch({.block = {256}, .stream = own.stream()}, arguments.data());
    run_on(own.stream(), args);
    device().synchronize(own.stream());
    EXPECT_EQ(data.verdict(), "") << to_string(x);
  }
}

TEST_P(Streams, ChainedProductsInAGraph) {
  // Each product turns the columns of the one before it by one place.
  constexpr int m = 16;
  constexpr int n = 2048;
  constexpr int turns = 50;
  std::vector<half_t> turn(n * n, 0.0F);
  std::vector<half_t> start(m * n);
  for (int i = 0; i < n; ++i) turn[(i + 1) % n * n + i] = 1.0F;
  for (int i = 0; i < m * n; ++i) start[i] = static_cast<float>(i % 1999);
  const Buffer b(device(), turn);
  const std::array<Buffer<half_t>, 2> x = {Buffer(device(), start), Buffer(device(), start)};

  GraphTimer graph(device());
  graph.capture([&](Stream stream) {
    for (int i = 0; i < turns; ++i) {
      gemm({.a = row_major(x.at(i % 2).data(), m, n),
            .b = col_major(b.data(), n, n),
            .d = row_major(x.at(1 - i % 2).data(), m, n),
            .stream = stream});
    }
  });
  graph.replay();
  const std::vector<half_t> found = x[0].read();
  for (int i = 0; i < m * n; ++i) ASSERT_EQ(float{found[i / n * n + (i + turns) % n]}, i % 1999);
}

TEST_P(Streams, HostPointerAmongDevicePointersIsRefused) {
  const GemmData data(device(), {.m = 8,
                                 .n = 8,
                                 .k = 8,
                                 .input = DataType::i8,
                                 .gate = Placement{},
                                 .scale_a = Scales{},
                                 .scale_b = Scales{},
                                 .axis = Groups::Axis::m,
                                 .offsets = {8}});
  std::vector<int32_t> host(64);
  GemmArgs args = data.args();
  const auto expect_refused = [&](const std::string& name) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument,
                           name + " is in host memory, but d is on cuda:0", [&] { gemm(args); }));
    args = data.args();
  };
  for (const auto& [name, view] : {std::pair{"b", &args.b},
                                   {"gate", &args.gate},
                                   {"scale_a", &args.scale_a},
                                   {"scale_b", &args.scale_b},
                                   {"scale_gate", &args.scale_gate}}) {
    view->data = host.data();
    expect_refused(name);
  }
  args.groups->offsets = host.data();
  expect_refused("groups.offsets");
  args.epilogue = save(epilogue::gate_acc, {host.data(), args.d.type, 8, 8, 8});
  expect_refused("save");
}

}  // namespace
}  // namespace tegula::test
