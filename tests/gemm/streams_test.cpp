// Products beside other work on a GPU: streams, graphs and dependent launch.
#include <atomic>
#include <cstring>
#include <thread>

#include <gmock/gmock.h>

#include <tegula/tegula.hpp>

#include "backends/cuda/timing.hpp"
#include "ops/prepared_gemm.hpp"
#include "runtime/kernel_cache.hpp"
#include "support/devices.hpp"
#include "support/gemm_case.hpp"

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

TEST_P(Streams, FirstCallInsideAGraphCapture) {
  GemmData data(device(), with_workspace);
  ASSERT_GT(workspace_size(data.args()), 0);
  GraphTimer graph(device());
  graph.capture([&](Stream stream) { run_on(stream, data.args()); });
  EXPECT_NE(data.verdict(), "");
  graph.replay(3);
  EXPECT_EQ(data.verdict(), "");
}

TEST_P(Streams, TwoStreamsAtOnce) {
  const auto work = [&](GemmCase product) {
    GemmData data(device(), product);
    const GraphTimer own(device());
    for (int round = 0; round < 2000; ++round) run_on(own.stream(), data.args());
    device().synchronize(own.stream());
    EXPECT_EQ(data.verdict(), "");
  };
  const std::jthread first(work, with_workspace);
  const std::jthread second(work, GemmCase{.m = 128, .n = 192, .k = 16384});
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
    __global__ void write_late(tegula::half_t* values, int count, float value) {
      tegula::arch::allow_next_kernel();
      for (const long long start = clock64(); clock64() - start < 2000000;) {}
      for (int i = threadIdx.x; i < count; i += blockDim.x) values[i] = value;
    })",
                                                                     .entry = "write_late"});

  constexpr int size = 256;
  const Buffer ones(device(), std::vector<half_t>(size * size, 1.0F));
  const Buffer<float> d(device(), size * size);
  const GraphTimer own(device());
  float value = 0;
  for (const int offset : {0, 1}) {
    for (const int k : {8, size}) {
      const Buffer zeros(device(), std::vector<half_t>(size * size + 1, 0.0F));
      half_t* b = zeros.data() + offset;
      const Plan plan({.a = row_major(ones.data(), size, k),
                       .b = col_major(b, k, size),
                       .d = row_major(d.data(), size, size)});
      int count = size * k;
      value += 1;
      std::array<void*, 3> arguments = {&b, &count, &value};
      late_writer->launch({.block = {256}, .stream = own.stream()}, arguments.data());
      plan.run({.a = ones.data(), .b = b, .d = d.data(), .stream = own.stream()});
      device().synchronize(own.stream());
      EXPECT_THAT(d.read(), testing::Each(value * static_cast<float>(k)));
    }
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
  const GemmData data(device(), {.m = 8, .n = 8, .k = 8});
  const std::vector<bfloat16_t> host(64);
  GemmArgs args = data.args();
  args.b.data = host.data();
  EXPECT_THAT(
      [&] { gemm(args); },
      testing::ThrowsMessage<Error>(testing::HasSubstr("b is in host memory, but d is on cuda:0")));
}

}  // namespace
}  // namespace tegula::test
