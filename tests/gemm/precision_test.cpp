// The options that promise something of the last bits: batch invariance and tf32x3.
#include <cmath>
#include <limits>
#include <random>

#include <gmock/gmock.h>

#include <tegula/tegula.hpp>

#include "ops/gemm/prepared.hpp"
#include "support/devices.hpp"
#include "support/gemm_data.hpp"
#include "support/guarded_matrix.hpp"
#include "support/parallel.hpp"
#include "support/schedules.hpp"

namespace tegula::test {
namespace {

using enum DataType;

class BatchInvariance : public OnDevice {
 protected:
  // Runs of the case's rows, multiplied on their own, must repeat the bits of the whole.
  void expect_invariant(GemmCase x) const {
    x.integers = false;
    x.batch_invariant = true;
    SCOPED_TRACE(to_string(x));
    const GemmData data(device(), x);
    gemm(data.args());
    ASSERT_EQ(data.verdict(), "");
    const std::vector<double> whole = data.result(0);

    std::mt19937 random(x.n);
    const std::vector<int> counts =
        runs_everything(device()) ? std::vector{1,   2,   7,   16,  17,  31,  48,  64,   65,  100,
                                                128, 129, 200, 256, 300, 512, 777, 1024, 2000}
                                  : std::vector{1, 17, 70};
    for (const int count : counts) {
      for (const int batch : {1, 1, 2}) {
        if (count * batch > x.m) continue;
        const int first = static_cast<int>(random() % (x.m - count * batch + 1));
        const auto slice = [&](ConstMatrix& view) {
          if (view.rows != x.m) return;
          view.data = static_cast<const std::byte*>(view.data) +
                      first * view.row_stride * size_of(view.type);
          view.rows = count;
          view = view.batched(batch, count * view.row_stride);
        };
        GuardedMatrix d(device(), x.output, batch, count, x.n, x.d);
        GemmArgs args = data.args();
        for (ConstMatrix* view : {&args.a, &args.c, &args.scale_a}) slice(*view);
        args.d = d.view();
        gemm(args);
        d.download();
        for (int i = 0; i < batch; ++i) {
          const std::vector<double> part = d.values(i);
          ASSERT_TRUE(
              std::equal(part.begin(), part.end(), whole.begin() + (first + i * count) * x.n))
              << batch << " x " << count << " rows from " << first << "\n"
              << describe(args);
        }
      }
    }
  }
};

TEGULA_TEST_ON(BatchInvariance, "cpu", "emulated:sm_80", "emulated:sm_90a", "cuda:0",
               TEGULA_EMULATED_AMD);

TEST_P(BatchInvariance, ARowKeepsItsBitsWhateverSurroundsIt) {
  const bool on_gpu = device().name().starts_with("cuda");
  // An output of f32 shows every bit of the sums.
  const GemmCase x = {.m = on_gpu ? 2100 : 150,
                      .n = 136,
                      .k = on_gpu ? 4112 : 1104,
                      .output = f32,
                      .a = aligned_rows,
                      .b = aligned_columns};
  std::vector<GemmCase> cases = {x};
  if (runs_everything(device())) {
    cases.emplace_back(x).n = 5;
    cases.emplace_back(x).a = aligned_columns;
    cases.emplace_back(x).a = {.pitch_multiple = 1, .padding = 1};
    cases.emplace_back(x).d = aligned_columns;
    cases.emplace_back(x).epilogue = "acc 0.3 * per_column + gelu_tanh 1.7 * acc +";
    cases.back().alpha = cases.back().beta = 0.3;
    cases.emplace_back(x).gate = aligned_columns;
    cases.emplace_back(x).input = f64;
    cases.back().output = f64;
    for (const Precision precision : {Precision::full, Precision::tf32, Precision::tf32x3}) {
      cases.emplace_back(x).input = f32;
      cases.back().precision = precision;
    }
    // Where its slice starts decides whether this A is gathered or repacked.
    cases.emplace_back(x).input = f32;
    cases.back().precision = Precision::tf32;
    cases.back().a = aligned_columns;
    for (const bool k_blocks : {false, true}) {
      cases.emplace_back(x).input = e4m3;
      cases.back().scale_a = Scales{Scales::each, k_blocks};
      cases.back().scale_b = Scales{Scales::blocks, k_blocks};
    }
    cases.emplace_back(cases.back()).input = i8;
    cases.emplace_back(x).input = e5m2;
    cases.back().fast_accumulation = true;
  }
  // A layer's sizes, at which few rows would rather split K.
  if (on_gpu) cases.push_back({.m = 300, .n = 2048, .k = 8192, .output = f32});
  cases = some_of(device(), cases, 1);
  in_parallel(cases.size(), [&](size_t i) { expect_invariant(cases[i]); });
}

class Tf32x3 : public OnDevice {
 protected:
  // Large enough that the planner splits the floats. A has `size` rows and B as many columns.
  static constexpr int size = 128;

  std::vector<float> product(const std::vector<float>& a, const std::vector<float>& b,
                             Precision precision) const {
    const int64_t k = std::ssize(a) / size;
    const Buffer left(device(), a);
    const Buffer right(device(), b);
    const Buffer<float> d(device(), size * size);
    GemmArgs args = {.a = row_major(left.data(), size, k),
                     .b = col_major(right.data(), k, size),
                     .d = row_major(d.data(), size, size),
                     .options = {.device = device(), .max_sms = 1, .precision = precision}};
    if (precision == Precision::tf32x3 && device().backend().description().has_wgmma()) {
      EXPECT_THAT(describe(args), testing::HasSubstr("hopper"));
    }
    gemm(args);
    return d.read();
  }
};

TEGULA_TEST_ON(Tf32x3, "cpu", "emulated:sm_80", "emulated:sm_90a", "cuda:0");

TEST_P(Tf32x3, ErrsAtMostTwiceAsMuchAsF32) {
  std::mt19937 random(3);
  for (const int k : {256, runs_everything(device()) ? 4096 : 512}) {
    // Terms of one sign show errors that do not cancel.
    for (const float mean : {0.0F, 3.0F}) {
      std::normal_distribution<float> normal(mean);
      std::vector<float> a(size * k);
      std::vector<float> b(size * k);
      for (std::vector<float>* values : {&a, &b})
        std::ranges::generate(*values, [&] { return normal(random); });
      const std::vector<float> full = product(a, b, Precision::full);
      const std::vector<float> split = product(a, b, Precision::tf32x3);
      double full_error = 0;
      double split_error = 0;
      for (int i = 0; i < size * size; i += 13) {
        double exact = 0;
        for (int j = 0; j < k; ++j) exact += double{a[i / size * k + j]} * b[i % size * k + j];
        full_error += std::pow(full[i] - exact, 2);
        split_error += std::pow(split[i] - exact, 2);
      }
      EXPECT_LE(std::sqrt(split_error), 2 * std::sqrt(full_error))
          << "K " << k << ", mean " << mean;
    }
  }
}

TEST_P(Tf32x3, TakesInfinitiesAndHugeValuesAsF32Does) {
  using Limits = std::numeric_limits<float>;
  // No product lies so near the end of the range that its last bits decide an overflow.
  const std::vector<float> values = {
      0, 0.5F, -0.3F, 3, 1e-10F, 1e30F, Limits::max(), -Limits::max(), INFINITY, -INFINITY, NAN};
  constexpr int k = 256;
  std::vector<float> operand(size * k);
  for (size_t i = 0; i < values.size(); ++i) operand[i * k + 37] = values[i];
  const std::vector<float> found = product(operand, operand, Precision::tf32x3);
  for (size_t i = 0; i < values.size(); ++i) {
    for (size_t j = 0; j < values.size(); ++j) {
      const float wanted = values[i] * values[j];
      const float x = found[i * size + j];
      EXPECT_TRUE(std::isfinite(wanted) ? std::abs(x - wanted) <= 0x1p-20 * std::abs(wanted)
                                        : x == wanted || (std::isnan(x) && std::isnan(wanted)))
          << values[i] << " x " << values[j] << " gave " << x;
    }
  }
}

TEST_P(Tf32x3, KeepsItsBoundUnderEachSchedule) {
  if (!runs_everything(device())) GTEST_SKIP() << "set TEGULA_TEST_ALL=1";
  expect_right(device(), with_each_schedule(device(), {.m = 141,
                                                       .n = 150,
                                                       .k = 201,
                                                       .batch = 2,
                                                       .input = f32,
                                                       .output = f32,
                                                       .a = {.pitch_multiple = 1, .offset = 1},
                                                       .b = aligned_rows,
                                                       .beta = 1,
                                                       .integers = false,
                                                       .precision = Precision::tf32x3}));
}

TEST_P(Tf32x3, KeepsTheLargestFloats) {
  constexpr int k = 256;
  constexpr float largest = std::numeric_limits<float>::max();
  std::vector<float> extremes(size * k);
  std::vector<float> ones(size * k);
  extremes[37] = largest;
  extremes[k + 37] = -largest;
  ones[37] = 1;
  const std::vector<float> as_a = product(extremes, ones, Precision::tf32x3);
  const std::vector<float> as_b = product(ones, extremes, Precision::tf32x3);
  EXPECT_THAT((std::array{as_a[0], as_a[size], as_b[0], as_b[1]}),
              testing::ElementsAre(largest, -largest, largest, -largest));
}

class Tf32 : public OnDevice {};

TEGULA_TEST_ON(Tf32, "emulated:sm_80", "emulated:sm_90a", "emulated:gfx942", "cuda:0");

TEST_P(Tf32, RoundsToNearestOnEveryPath) {
  constexpr int size = 64;
  constexpr float ulp = 0x1p-10;
  // The last is a NaN that lies wholly in the bits that tf32 lacks.
  const std::vector<std::pair<float, float>> rounded = {{1 + 0.75F * ulp, 1 + ulp},
                                                        {-1 - 0.75F * ulp, -1 - ulp},
                                                        {1 + 0.25F * ulp, 1},
                                                        {2 - 0.25F * ulp, 2},
                                                        {INFINITY, INFINITY},
                                                        {-INFINITY, -INFINITY},
                                                        {std::bit_cast<float>(0x7f800001), NAN}};
  std::vector<std::string> configs = {""};
  if (device().backend().description().has_wgmma()) {
    configs = {"hopper tile=64x64x32 stages=4", "hopper tile=64x64x32 swapped stages=4",
               "portable tile=64x64x32 stages=3"};
  }
  // Both are symmetric, so that they are the same in either layout.
  std::vector<float> diagonal(size * size);
  std::vector<float> identity(size * size);
  for (int i = 0; i < size; ++i) {
    diagonal[i * size + i] = rounded[i % rounded.size()].first;
    identity[i * size + i] = 1;
  }
  const Buffer values(device(), diagonal);
  const Buffer ones(device(), identity);
  const Buffer<float> d(device(), size * size);
  for (const std::string& text : configs) {
    for (int form = 0; form < 8; ++form) {
      GemmArgs args = {.a = row_major(values.data(), size, size),
                       .b = row_major(ones.data(), size, size),
                       .d = row_major(d.data(), size, size),
                       .options = {.device = device(), .precision = Precision::tf32}};
      if ((form & 1) != 0) std::swap(args.a, args.b);
      if ((form & 2) != 0) args.a = args.a.transposed();
      if ((form & 4) != 0) args.b = args.b.transposed();
      if (text.empty()) {
        gemm(args);
      } else {
        const plan::Problem problem = ops::problem_of(args);
        plan::Config config = plan::parse_config(text).value();
        config.repack = !plan::why_not(config, problem, device().backend().description()).empty();
        ops::PreparedGemm(device().backend(), problem, config).run(args);
      }
      const std::vector<float> found = d.read();
      for (size_t i = 0; i < rounded.size(); ++i) {
        EXPECT_THAT(found[i * size + i], testing::NanSensitiveFloatEq(rounded[i].second))
            << text << ", form " << form << ", value " << i;
      }
    }
  }
}

}  // namespace
}  // namespace tegula::test
