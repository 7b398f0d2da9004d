// A warp-specialised GEMM gives the right product, and each of its bugs is caught with any seed.
#include <algorithm>
#include <future>

#include "hopper_test.hpp"

namespace tegula::test {
namespace {

constexpr int m = 512;
constexpr int n = 64;
constexpr int k = 320;
constexpr int seeds = 8;

class Product {
 public:
  explicit Product(Device device)
      : device_(device), a_(operand(0, m)), b_(operand(1, n)), d_(device, size_t{m} * n) {}

  void compute(const std::string& bug) const {
    run(device_, kernel_in("pipeline.cu", "gemm<Bug::" + bug + ">"),
        {.grid = {m / 128},
         .block = {384},
         .cluster = 2,
         .shared_bytes = 48 * 1024 + 32,
         .dependent = true},
        map(a_, 128), map(b_, 32), d_.data(), k / 64);
  }

  testing::AssertionResult is_right() const {
    static const auto expected =
        generate<float>(m * n, [](int i) { return dot_product(i / n, i % n, k); });
    return holds(d_, expected);
  }

 private:
  Buffer<half_t> operand(int matrix, int rows) const {
    return {device_,
            generate<half_t>(rows * k, [&](int i) { return small_integer(matrix, i / k, i % k); })};
  }

  EncodedTensorMap map(const Buffer<half_t>& data, uint32_t box_rows) const {
    return device_.backend().encode({.type = TensorMapArgs::Type::f16,
                                     .rank = 3,
                                     .address = data.data(),
                                     .dims = {k, data.size() / k, 1},
                                     .strides = {uint64_t{k} * 2, data.size() * 2},
                                     .box = {64, box_rows, 1},
                                     .swizzle = TensorMapArgs::Swizzle::bytes128});
  }

  Device device_;
  Buffer<half_t> a_;
  Buffer<half_t> b_;
  Buffer<float> d_;
};

class Pipeline : public OnHopper {};

TEST_P(Pipeline, IsRightWithAnySeed) {
  for (int seed = 0; seed < seeds; ++seed) {
    const ScopedVariable variable("TEGULA_EMULATOR_SEED", std::to_string(seed));
    const Product product(device());
    product.compute("none");
    EXPECT_TRUE(product.is_right()) << "seed " << seed;
  }
}

TEGULA_TEST_ON(Pipeline, "emulated:sm_90a", "cuda:0");

// Each seed's report must hold one of `signs`.
void expect_caught(const std::string& bug, const std::vector<std::string>& signs) {
  const Product product(Device("emulated:sm_90a"));
  for (int seed = 0; seed < seeds; ++seed) {
    const ScopedVariable variable("TEGULA_EMULATOR_SEED", std::to_string(seed));
    const std::string report = error_of(ErrorCode::device_fault, [&] { product.compute(bug); });
    EXPECT_TRUE(std::ranges::any_of(signs, [&](auto& sign) {
      return bool{contains(report, sign)};
    })) << report;
    EXPECT_TRUE(contains(report, "at tests/emulator/kernels/pipeline.cu:"));
  }
}

// A wgmma that does not wait for its stage meets the load either before or after its issue.
const std::vector<std::string> races_with_load = {"while a TMA load is still writing",
                                                  "which a wgmma is still reading"};

TEST(BrokenPipeline, MissingWait) { expect_caught("missing_wait", races_with_load); }

TEST(BrokenPipeline, WrongPhase) { expect_caught("wrong_phase", races_with_load); }

TEST(BrokenPipeline, TooManyBytes) {
  expect_caught("too_many_bytes", {"has 1 of 1 arrivals and 24576 of 24592 bytes"});
}

TEST(BrokenPipeline, TooFewBytes) {
  expect_caught("too_few_bytes", {"while a TMA load is still writing", "24576 of 16384 bytes"});
}

TEST(BrokenPipeline, EarlyRelease) {
  expect_caught("early_release", {"overwritten while being read: a TMA load"});
}

TEST(BrokenPipeline, WrongSwizzle) { expect_caught("wrong_swizzle", {"wrong swizzle"}); }

TEST(BrokenPipeline, EarlyClusterExit) {
  expect_caught("early_exit", {"access to a block that has exited: an arrival"});
}

TEST(BrokenPipeline, RepeatsItsReportAndLeavesTheDeviceUsable) {
  const Product product(Device("emulated:sm_90a"));
  const auto broken = [&] { product.compute("early_release"); };
  EXPECT_EQ(error_of(ErrorCode::device_fault, broken), error_of(ErrorCode::device_fault, broken));
  product.compute("none");
  EXPECT_TRUE(product.is_right());
}

TEST(EmulatedPipeline, RunsOnSeveralHostThreadsAtOnce) {
  std::vector<std::future<void>> launches(4);
  for (auto& launch : launches) {
    launch = std::async(std::launch::async, [] {
      const Product product(Device("emulated:sm_90a"));
      error_of(ErrorCode::device_fault, [&] { product.compute("too_many_bytes"); });
      product.compute("none");
      EXPECT_TRUE(product.is_right());
    });
  }
  for (auto& launch : launches) launch.get();
}

}  // namespace
}  // namespace tegula::test
