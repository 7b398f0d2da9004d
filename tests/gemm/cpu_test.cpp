// The CPU's product: its blocks and its threads.
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <cstdlib>
#include <future>

#include <gtest/gtest.h>

#include "support/gemm_data.hpp"

namespace tegula::test {
namespace {

using enum DataType;

TEST(Cpu, BlocksCoverEveryLayoutAndProportion) {
  const std::vector<Placement> placements = {
      aligned_rows, aligned_columns, {.pitch_multiple = 1, .offset = 1}, {.step = -2}};
  std::vector<GemmCase> cases;
  for (const auto& [batch, m, n, k] : {std::array{1, 400, 210, 33},
                                       {1, 2100, 1, 300},
                                       {1, 1, 2100, 300},
                                       {1, 3, 2, 40000},
                                       {3, 5, 7, 20000},
                                       {1, 1, 700, 900},
                                       {1, 1500, 3, 5},
                                       {2, 2, 1500, 1},
                                       {1, 300, 1, 16},
                                       {700, 5, 3, 7}}) {
    for (size_t i = 0; i < 8; ++i) {
      const DataType type = i % 3 == 0 ? f64 : f32;
      cases.push_back({.m = m,
                       .n = n,
                       .k = k,
                       .batch = batch,
                       .input = type,
                       .output = type,
                       .a = placements[i % 4],
                       .b = placements[i / 2],
                       .d = placements[i % 3],
                       .beta = i == 5 ? 1.0F : 0.0F});
    }
  }
  expect_right(Device("cpu"), cases);
}

// One product that is cut into blocks of D, and one that is cut along K.
std::vector<float> shared_product() {
  constexpr int size = 300;
  constexpr int depth = size * size;
  std::vector<float> a(size_t{4} * depth);
  for (size_t i = 0; i < a.size(); ++i) a[i] = std::sin(static_cast<float>(i));
  std::vector<float> d(depth + 16);
  gemm({.a = row_major(a.data(), 4, depth),
        .b = col_major(a.data(), depth, 4),
        .d = row_major(d.data() + depth, 4, 4),
        .options = {.device = Device("cpu")}});
  gemm({.a = row_major(a.data(), size, size),
        .b = row_major(a.data(), size, size),
        .d = row_major(d.data(), size, size),
        .options = {.device = Device("cpu")}});
  return d;
}

TEST(Cpu, GivesTheSameBitsOnOneThreadBesideOtherCallsAndAfterAFork) {
  const std::vector<float> expected = shared_product();
  std::array<std::future<std::vector<float>>, 4> others;
  for (auto& other : others) other = std::async(std::launch::async, shared_product);
  for (auto& other : others) EXPECT_EQ(other.get(), expected);

  const pid_t child = fork();
  if (child == 0) {
    const bool is_same = shared_product() == expected;
    setenv("OMP_NUM_THREADS", "1", 1);
    _exit(is_same && shared_product() == expected ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace tegula::test
