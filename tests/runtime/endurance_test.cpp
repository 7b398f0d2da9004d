// What a long-lived process keeps. tests/cuda holds the same for a GPU's memory.
#include <malloc.h>

#include <algorithm>

#include <tegula/gemm.hpp>

#include "ops/gemm/plan_cache.hpp"
#include "support/idle_backend.hpp"

namespace tegula::test {
namespace {

TEST(Endurance, AMillionCallsOverEverNewShapesLeaveHostMemoryFlat) {
  constexpr int64_t calls_a_shape = 14;
  constexpr int64_t calls_a_half = calls_a_shape * (ops::max_plans + 4096);
  static_assert(2 * calls_a_half >= 1'000'000);
  const ScopedVariable no_disk("TEGULA_CACHE_DIR", "/dev/null");
  static IdleBackend backend;
  const Device device(backend);
  const Buffer<half_t> inputs(device, size_t{1} << 20);
  const Buffer<half_t> output(device, size_t{1} << 20);

  // Each half has more shapes than the library remembers.
  const auto most_memory_from = [&](int64_t first) {
    size_t most = 0;
    for (int64_t call = first; call < first + calls_a_half; ++call) {
      const int64_t m = 1 + call / calls_a_shape % 256;
      const int64_t n = 1 + call / calls_a_shape / 256;
      const int64_t offset = 8 * (call % 1021);
      gemm({.a = row_major(inputs.data() + offset, m, 64),
            .b = col_major(inputs.data(), 64, n),
            .d = row_major(output.data() + offset, m, n),
            .options = {.device = device}});
      if (call % 4096 == 0) most = std::max(most, mallinfo2().uordblks);
    }
    return most;
  };
  const size_t first_half = most_memory_from(0);
  EXPECT_LE(most_memory_from(calls_a_half), first_half + (size_t{1} << 20));
  ops::forget_plans();
}

}  // namespace
}  // namespace tegula::test
