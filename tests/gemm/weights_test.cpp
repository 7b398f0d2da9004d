// Making packed weights, reading them back, and what is refused.
#include <cfloat>
#include <cmath>
#include <random>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <tegula/error.hpp>

#include "ops/weights/checks.hpp"
#include "support/devices.hpp"
#include "support/packed_data.hpp"
#include "support/parallel.hpp"

namespace tegula::test {
namespace {

using enum DataType;
using Format = WeightFormat;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr int batch = 2;
constexpr int k = 330;
constexpr int n = 37;

class Weights : public OnDevice {
 protected:
  std::vector<float> values_of(const ConstMatrix& weights) const {
    const Buffer<float> out(device(), weights.batch * weights.rows * weights.columns);
    dequantize(weights, row_major(out.data(), weights.rows, weights.columns)
                            .batched(weights.batch, weights.rows * weights.columns));
    return out.read();
  }

  static std::vector<Packing> some_packings() {
    std::vector<Packing> some;
    for (size_t i = 0; i < every_packing().size(); i += 8) some.push_back(every_packing()[i]);
    return some;
  }
};

TEGULA_TEST_ON(Weights, "cpu", "cuda:0");

TEST_P(Weights, PackThenDequantizeGivesTheDefinitionAndUnpackTheParts) {
  const std::vector<Packing> packings = some_packings();
  in_parallel(packings.size(), [&](size_t i) {
    SCOPED_TRACE(ops::name_of(packings[i]));
    RandomParts random(packings[i], batch, k, n, false, i);
    const Buffer<std::byte> memory(device(), random.memory());
    const auto [codes, scales, zeros, global_scale] = random.parts(memory.data());
    const PackedWeights weights = pack({codes, scales, zeros, global_scale}, packings[i].format);
    EXPECT_EQ(ops::name_of(weights.view.packing), ops::name_of(packings[i]));

    std::vector<float> expected;
    for_each_index(codes, [&](const Index& at) { expected.push_back(random.weight(at, f32)); });
    EXPECT_EQ(values_of(weights), expected);

    const Buffer<std::byte> back(device(), std::vector<std::byte>(memory.size()));
    unpack(weights, random.parts(back.data()));
    EXPECT_EQ(back.read(), random.memory());
  });
}

TEST_P(Weights, QuantizeErrsByAtMostHalfAStep) {
  std::mt19937 random;
  std::normal_distribution<float> normal;
  std::vector<float> values(size_t{k} * n);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = i % n == 3 ? 0 : normal(random) * std::ldexp(1, i % n - 20);
  const Buffer<float> b(device(), values);
  // As a share of the group's largest magnitude.
  const std::vector<std::pair<Quantization, double>> bounds = {
      {{Format::int4}, 1 / 14.0},     {{Format::int4, 32, true}, 1 / 15.0},
      {{Format::int8, 0}, 1 / 254.0}, {{Format::e4m3, 64}, 16 / 448.0},
      {{Format::mxfp4}, 1 / 4.0},     {{Format::nvfp4}, 1.0625 / 6}};
  in_parallel(bounds.size(), [&](size_t i) {
    const PackedWeights weights = quantize(row_major(b.data(), k, n), bounds[i].first);
    const std::vector<float> found = values_of(weights);
    const int size = weights.view.packing.group_size > 0 ? weights.view.packing.group_size : k;
    for (int index = 0; index < k * n; ++index) {
      float largest = 0;
      for (int row = index / n / size * size, end = std::min(row + size, k); row < end; ++row)
        largest = std::max(largest, std::abs(values[row * n + index % n]));
      ASSERT_LE(std::abs(found[index] - values[index]), largest * bounds[i].second * 1.0001)
          << ops::name_of(weights.view.packing) << " at " << index;
    }
  });
}

TEST_P(Weights, TheLargestValuesOfEveryTypeStayFinite) {
  const auto check = [&]<class T>(T largest) {
    // A zero point is rounded, so how far it shifts a column depends on the column's other end.
    std::vector<T> values = {T(1.0F), T(6e-8F)};
    for (int i = 0; i <= 64; ++i) {
      const float other = -largest / 64 * static_cast<float>(i);
      values.insert(values.end(), {largest, T(other), T(-largest), T(-other)});
    }
    const Buffer<T> b(device(), values);
    for (const Quantization& how : {Quantization{Format::int4},
                                    {Format::int4, 16, true},
                                    {Format::int8},
                                    {Format::int8, 16, true},
                                    {Format::e4m3},
                                    {Format::mxfp4},
                                    {Format::nvfp4}}) {
      SCOPED_TRACE(fmt::format("{} {} {}", float{largest}, to_string(how.format), how.has_zeros));
      const int columns = std::ssize(values) / 2;
      const std::vector<float> found = values_of(quantize(col_major(b.data(), 2, columns), how));
      for (int i = 0; i < 2 * columns; ++i)
        EXPECT_NEAR(T(found[i % 2 * columns + i / 2]), values[i], largest / 4) << i;
      if constexpr (std::is_same_v<T, half_t>) {
        for (const float value : found) EXPECT_LE(std::abs(value), 65519);
      }
    }
  };
  check(half_t(65504.0F));
  check(bfloat16_t(0x1.fep127F));
  check(FLT_MAX);
}

TEST_P(Weights, Mxfp4RoundsTheLargestFloatsDown) {
  const Buffer<float> b(device(), std::vector<float>{FLT_MAX, -FLT_MAX});
  EXPECT_EQ(values_of(quantize(col_major(b.data(), 2, 1), {Format::mxfp4})),
            (std::vector<float>{0x1.8p127F, -0x1.8p127F}));
}

TEST_P(Weights, DequantizeTakesARunOfRows) {
  RandomParts random({Format::int4, 32, f16, true}, 1, k, n, true, 0);
  const Buffer<std::byte> memory(device(), random.memory());
  const auto [codes, scales, zeros, global_scale] = random.parts(memory.data());
  const Buffer<half_t> out(device(), size_t{72} * n);
  dequantize(pack({codes, scales, zeros}, Format::int4), col_major(out.data(), 72, n), {}, 192);
  const std::vector<half_t> found = out.read();
  for (int i = 0; i < 72 * n; ++i)
    ASSERT_EQ(found[i], random.weight({0, 192 + i % 72, i / 72}, f16));
}

TEST_P(Weights, BadValuesAreRefusedWithTheirPlace) {
  const auto packing = [&](Format format, std::vector<uint8_t> codes, float scale) {
    return [=, this] {
      const Buffer<uint8_t> on_device(device(), codes);
      const Buffer<float> scales(device(), std::vector{1.0F, scale});
      pack({row_major(on_device.data(), 2, 2), row_major(scales.data(), 1, 2)}, format);
    };
  };
  EXPECT_THAT(packing(Format::int4, {0, 1, 16, 2}, 1),
              ThrowsMessage<Error>(HasSubstr("code at row 1 and column 0 is above 15")));
  EXPECT_THAT(packing(Format::e4m3, {0, 255, 1, 2}, 1), ThrowsMessage<Error>(HasSubstr("is NaN")));
  EXPECT_THAT(packing(Format::int8, {0, 1, 2, 3}, INFINITY),
              ThrowsMessage<Error>(HasSubstr("scale at row 0 and column 1 is not finite")));
  EXPECT_THAT(packing(Format::mxfp4, {0, 1, 2, 3}, 3),
              ThrowsMessage<Error>(HasSubstr("power of two")));
  EXPECT_THAT(packing(Format::nvfp4, {0, 1, 2, 3}, 17), ThrowsMessage<Error>(HasSubstr("e4m3")));
  const Buffer<float> b(device(), std::vector{1.0F, NAN});
  EXPECT_THAT([&] { quantize(row_major(b.data(), 2, 1), {Format::int4}); },
              ThrowsMessage<Error>(HasSubstr("b is not finite at row 1 and column 0")));
}

TEST(PackedArguments, AreRefusedByName) {
  std::vector<float> values(size_t{256} * 256);
  std::vector<uint8_t> bytes(values.size());
  const ConstMatrix b = row_major(values.data(), 256, 256);
  const PackedWeights weights = quantize(b, {Format::int4});
  const ConstMatrix a = {values.data(), bf16, 4, 256, 256};
  const Matrix d = {bytes.data(), bf16, 4, 256, 256};
  const auto refuses = [](auto call, const char* cause) {
    EXPECT_THAT(call, ThrowsMessage<Error>(HasSubstr(cause)));
  };
  refuses([&] { gemm({a, weights.view.transposed(), d}); }, "transposed or cut");
  refuses([&] { gemm({weights, weights, d}); }, "a is packed");
  refuses([&] { gemm({b, weights, d}); }, "a must be f16 or bf16");
  refuses([&] { gemm({a, weights, {weights.memory.get(), bf16, 4, 256, 256}}); }, "overlaps b");
  refuses([&] { gemm({.a = a, .b = weights, .d = d, .gate = quantize(b, {Format::int8})}); },
          "gate is int8 in groups of 128");
  refuses([&] { quantize(b, {Format::int4, 48}); }, "group size is 48");
  refuses([&] { quantize(b, {Format::mxfp4, 32, true}); }, "no zero points");
  refuses(
      [&] {
        pack({row_major(bytes.data(), 256, 4), row_major(values.data(), 3, 4)}, Format::int4);
      },
      "2 for 128");
  refuses([&] { dequantize(weights, row_major(values.data(), 256, 255)); }, "It must be 256 x 256");
}

}  // namespace
}  // namespace tegula::test
