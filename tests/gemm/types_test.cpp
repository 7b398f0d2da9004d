// The number types, as docs/types.md describes them.
#include <set>

#include <gmock/gmock.h>

#include <tegula/tegula.hpp>

#include "ops/gemm/prepared.hpp"
#include "support/devices.hpp"
#include "support/gemm_data.hpp"
#include "support/manual.hpp"
#include "support/schedules.hpp"

namespace tegula::test {
namespace {

using enum DataType;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr Placement rows = aligned_rows;
constexpr Placement columns = aligned_columns;

// One case for each way to multiply.
std::vector<GemmCase> each_kind(GemmCase x) {
  std::vector<GemmCase> cases;
  const auto add = [&](DataType input, DataType output) -> GemmCase& {
    x.input = input;
    x.output = output;
    return cases.emplace_back(x);
  };
  add(f32, f32);
  add(f32, f32).precision = Precision::tf32;
  add(f64, f64);
  add(i8, i32);
  add(e4m3, bf16);
  add(e5m2, f32).fast_accumulation = true;
  return cases;
}

using Combination = std::pair<DataType, DataType>;

constexpr std::array all_types = {f16, bf16, f32, f64, e4m3, e5m2, i8, i32};

// The inputs and outputs in the manual's table.
std::set<Combination> documented_combinations() {
  const auto names = [](const std::string& cell, DataType type) {
    return (", " + cell + ",").find(", " + std::string(to_string(type)) + ",") != std::string::npos;
  };
  std::set<Combination> combinations;
  for (const std::vector<std::string>& row : table_of("docs/types.md", "A and B")) {
    for (const DataType input : all_types) {
      for (const DataType output : all_types) {
        if (names(row.at(0), input) && names(row.at(2), output))
          combinations.emplace(input, output);
      }
    }
  }
  return combinations;
}

class Types : public OnDevice {
 protected:
  bool on_gpu() const { return device().name().starts_with("cuda"); }

  bool is_amd() const { return device().backend().description().is_amd(); }

  // A row of k times `a`, by a column of k times `b`.
  template <class Output, class Input>
  Output dot(Input a, Input b, int k, double alpha = 1) const {
    const Buffer left(device(), std::vector(k, a));
    const Buffer right(device(), std::vector(k, b));
    const Buffer<Output> d(device(), 1);
    gemm({.a = row_major(left.data(), 1, k),
          .b = col_major(right.data(), k, 1),
          .d = row_major(d.data(), 1, 1),
          .alpha = alpha,
          .options = {.device = device()}});
    return d.read()[0];
  }
};

TEGULA_TEST_ON(Types, "cpu", "emulated:sm_80", "emulated:sm_90a", "cuda:0", TEGULA_EMULATED_AMD);

TEST_P(Types, KeepTheirErrorBounds) {
  std::vector cases = each_kind({.m = 70, .n = 88, .k = 300, .a = rows, .b = columns});
  for (GemmCase& x : cases) x.integers = false;
  expect_right(device(), cases);
}

TEST_P(Types, EveryDocumentedCombinationKeepsItsBound) {
  std::vector<GemmCase> cases;
  for (const auto& [input, output] : documented_combinations()) {
    cases.push_back({.m = 33,
                     .n = 48,
                     .k = 200,
                     .input = input,
                     .output = output,
                     .a = rows,
                     .b = columns,
                     .alpha = output == i32 ? 3 : 0.3,
                     .beta = -1,
                     .integers = false});
  }
  expect_right(device(), some_of(device(), cases, 1));
}

TEST_P(Types, TakeAnyLayoutAndFactors) {
  const GemmCase odd = {.m = 37,
                        .n = 45,
                        .k = 150,
                        .batch = 2,
                        .a = columns,
                        .b = {.pitch_multiple = 1, .offset = 1},
                        .d = {.pitch_multiple = 1},
                        .alpha = 2,
                        .beta = -3};
  expect_right(device(), some_of(device(), each_kind(odd), is_amd() ? 1 : 6));
  if (!on_gpu() && device().name() != "cpu") return;
  expect_right(device(), each_kind({.m = 5, .n = 9, .k = 0, .beta = 2}));
  expect_right(device(),
               each_kind({.m = 700, .n = 520, .k = 400, .a = columns, .b = rows, .d = columns}));
}

TEST_P(Types, LoseNoBitsUnasked) {
  EXPECT_EQ(dot<float>(1 + 0x1p-20F, 1.0F, 4), 4 + 0x1p-18F);
  EXPECT_EQ(dot<double>(1 + 0x1p-40, 1.0, 4, 1 + 0x1p-30), (4 + 0x1p-38) * (1 + 0x1p-30));
  EXPECT_EQ(dot<int32_t>(int8_t{127}, int8_t{-127}, 2049, 3), -3 * 127 * 127 * 2049);
}

// Each value, by a one, comes out as itself.
template <class Fp8>
void expect_every_value(Device device) {
  std::vector<Fp8> values(256);
  for (int i = 0; i < 256; ++i) values[i].bits = i;
  const Buffer a(device, values);
  const Buffer one(device, std::vector(1, Fp8(1)));
  const Buffer<float> d(device, values.size());
  gemm({.a = row_major(a.data(), 256, 1),
        .b = row_major(one.data(), 1, 1),
        .d = row_major(d.data(), 256, 1),
        .options = {.device = device}});
  EXPECT_THAT(d.read(), testing::Pointwise(testing::NanSensitiveFloatEq(),
                                           std::vector<float>(values.begin(), values.end())));
}

TEST_P(Types, TakeEveryFp8Value) {
  expect_every_value<float8_e4m3_t>(device());
  expect_every_value<float8_e5m2_t>(device());
}

class TypeConfigurations : public Types {};

TEGULA_TEST_ON(TypeConfigurations, "emulated:sm_90a", "cuda:0");

// A GPU runs every kernel with every kind of schedule. The emulator runs each kind of schedule.
TEST_P(TypeConfigurations, ThatThePlannerOffers) {
  std::vector<GemmCase> cases;
  for (GemmCase x : each_kind({.m = 261, .n = 264, .k = 530, .a = rows, .b = columns})) {
    if (!on_gpu() && size_of(x.input) != 1) continue;
    const plan::Problem problem = ops::problem_of(GemmData(device(), x).args());
    std::set<std::tuple<std::string, bool, bool>> seen;
    for (const auto& [config, seconds] : plan::rank(problem, device().backend().description())) {
      const bool is_sampled = !x.fast_accumulation && config.tile_m == 128 && config.tile_n == 256;
      if (!on_gpu() && !is_sampled) continue;
      x.config = to_string(config);
      if (seen.emplace(ops::gemm_source(problem, config).text, config.cluster.k > 1,
                       config.stream > 1)
              .second) {
        cases.push_back(x);
      }
    }
  }
  expect_right(device(), cases);
}

// Each operand in turn is the one that lanes gather, while the other is read in place or repacked.
TEST_P(TypeConfigurations, TransposeTf32UnderEachSchedule) {
  const GemmCase plain = {.m = 133,
                          .n = 200,
                          .k = 230,
                          .input = f32,
                          .output = f32,
                          .a = rows,
                          .b = rows,
                          .precision = Precision::tf32};
  std::vector kinds(6, plain);
  kinds[1].a = kinds[1].b = kinds[2].a = kinds[3].a = columns;
  kinds[3].axis = Groups::Axis::k;
  kinds[4].axis = Groups::Axis::m;
  kinds[3].offsets = kinds[4].offsets = {37, 37, 130};
  kinds[5].gate = rows;
  kinds[5].epilogue = "acc gate_acc relu *";
  for (const GemmCase& x : kinds)
    expect_right(device(), some_of(device(), with_each_schedule(device(), x), 3));
}

TEST_P(TypeConfigurations, TurnTf32InTheStage) {
  if (!device().backend().description().has_wgmma()) GTEST_SKIP() << "it has no such kernel";
  std::vector<GemmCase> cases;
  // Panels that leave threads idle, that end within the tile, and that two blocks load.
  for (const std::string kernel : {"64x16x32", "128x112x32 consumers=2 cluster=2x1x1",
                                   "208x128x32 consumers=2 swapped", "64x192x32 cluster=1x1x2"}) {
    GemmCase x = {.m = 260,
                  .n = 200,
                  .k = 230,
                  .input = f32,
                  .output = f32,
                  .a = columns,
                  .b = rows,
                  .precision = Precision::tf32};
    x.config = "hopper tile=" + kernel + " transposing stages=3";
    cases.push_back(x);
  }
  std::vector kinds(3, cases[0]);
  kinds[0].gate = kinds[1].gate = rows;
  kinds[0].epilogue = kinds[1].epilogue = "acc gate_acc relu *";
  kinds[2].axis = Groups::Axis::k;
  kinds[2].offsets = {37, 37, 130};
  kinds[0].config = kinds[2].config = "hopper tile=128x128x32 consumers=2 transposing stages=3";
  kinds[1].config = "hopper tile=32x128x32 swapped transposing stages=3";
  cases.insert(cases.end(), kinds.begin(), kinds.end());
  expect_right(device(), cases);
}

// A lone consumer promotes each run during the next, from step to step and from tile to tile.
TEST_P(TypeConfigurations, AlternateBetweenRunsOfFp8) {
  if (!device().backend().description().has_wgmma()) GTEST_SKIP() << "it has no such kernel";
  std::vector<GemmCase> cases;
  for (const std::string kernel : {"32x64x256 swapped", "64x64x512"}) {
    for (const int k : {16, 256, 1168}) {
      GemmCase x = {.m = 70, .n = 200, .k = k, .input = e4m3, .output = f32};
      x.max_sms = 2;
      x.config = "hopper tile=" + kernel + " stages=2";
      cases.push_back(x);
    }
  }
  expect_right(device(), cases);
}

// One block sums all of K, far past where the tensor cores would drop the terms.
TEST_P(TypeConfigurations, LongFp8SumsKeepEveryTerm) {
  if (!on_gpu()) GTEST_SKIP() << "the emulator's tensor cores keep every bit";
  constexpr int k = 1 << 17;
  const Buffer ones(device(), std::vector(k, float8_e4m3_t(1)));
  const Buffer<float> d(device(), 1);
  gemm({.a = row_major(ones.data(), 1, k),
        .b = col_major(ones.data(), k, 1),
        .d = row_major(d.data(), 1, 1),
        .options = {.max_sms = 1}});
  EXPECT_EQ(d.read()[0], k);
}

TEST_P(Types, Fp8KeepsSmallTermsAfterALargeOne) {
  const int size = on_gpu() ? 128 : 8;
  constexpr int k = 16384;
  std::vector values(size * k, float8_e4m3_t(1));
  for (int line = 0; line < size; ++line) values[line * k] = 256;
  const Buffer operand(device(), values);
  const Buffer<float> d(device(), size * size);
  for (const int sms : {0, 1}) {
    gemm({.a = row_major(operand.data(), size, k),
          .b = col_major(operand.data(), k, size),
          .d = row_major(d.data(), size, size),
          .options = {.device = device(), .max_sms = sms}});
    // Only the 127 terms that share a run with the large one may be lost.
    EXPECT_THAT(d.read(), testing::Each(testing::AllOf(testing::Ge(81792), testing::Le(81919))));
  }
}

TEST(TypeChecks, AcceptJustWhatTheManualLists) {
  std::set<Combination> accepted;
  for (const DataType input : all_types) {
    for (const DataType output : all_types) {
      try {
        ops::problem_of(args_of({.m = 1, .n = 1, .k = 1, .input = input, .output = output}));
        accepted.emplace(input, output);
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::unsupported) << error.what();
      }
    }
  }
  EXPECT_EQ(accepted, documented_combinations());
}

TEST(TypeChecks, NameWhatIsRefused) {
  const auto refusal = [](DataType input, DataType output, double alpha) {
    return [=] {
      describe({.a = {nullptr, input, 1, 1},
                .b = {nullptr, input, 1, 1},
                .d = {nullptr, output, 1, 1},
                .alpha = alpha,
                .options = {.device = Device("cpu")}});
    };
  };
  EXPECT_THAT(refusal(f64, f32, 1), ThrowsMessage<Error>(HasSubstr("it must be f64")));
  EXPECT_THAT(refusal(e4m3, f64, 1), ThrowsMessage<Error>(HasSubstr("it must be f16, bf16")));
  EXPECT_THAT(refusal(i32, i32, 1), ThrowsMessage<Error>(HasSubstr("a and b are i32")));
  EXPECT_THAT(refusal(i8, i32, 0.5), ThrowsMessage<Error>(HasSubstr("alpha is 0.5")));
}

}  // namespace
}  // namespace tegula::test
