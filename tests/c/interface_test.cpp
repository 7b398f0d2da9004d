#include <tegula/tegula.h>

#include <cmath>
#include <thread>
#include <vector>

#include <gmock/gmock.h>

#include <tegula/types.hpp>

#include "support/devices.hpp"
#include "support/runtime_fixtures.hpp"

namespace tegula::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<float> small_integers(size_t count, int seed) {
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = static_cast<float>((i * 7 + seed) % 11) - 5;
  return values;
}

tegula_matrix rows_of(const void* data, tegula_type type, int64_t rows, int64_t columns,
                      int64_t batch_stride = 0) {
  return {data, type, rows, columns, columns, 1, batch_stride};
}

tegula_product blank_product() {
  tegula_product product = {};
  product.size = sizeof(product);
  product.batch = 1;
  product.alpha = 1;
  return product;
}

class FromC : public OnDevice {
 private:
  const ScopedVariable chosen_{"TEGULA_DEVICE", GetParam()};
};

TEGULA_TEST_ON(FromC, "cpu", "emulated:sm_90a", "cuda:0");

TEST_P(FromC, PackedWeightsAreMultipliedAndDequantized) {
  constexpr int k = 40;
  constexpr int n = 3;
  std::vector<uint8_t> stored(size_t{k} * n);
  for (int i = 0; i < k * n; ++i) stored[i] = 7 + i % n * 2;
  const Buffer codes(device(), stored);
  const Buffer scales(device(), std::vector<float>{1, 2, 4, 1, 2, 4});
  const Buffer a(device(), std::vector<half_t>(k, 1.0F));
  const Buffer<float> d(device(), n);
  const Buffer<float> floats(device(), stored.size());
  const tegula_matrix of_codes = rows_of(codes.data(), TEGULA_U8, k, n);
  const tegula_matrix of_scales = rows_of(scales.data(), TEGULA_F32, 2, n);
  const tegula_matrix of_floats = rows_of(floats.data(), TEGULA_F32, k, n);

  tegula_weights* weights = nullptr;
  ASSERT_EQ(tegula_pack(TEGULA_WEIGHTS_INT4, 1, &of_codes, &of_scales, nullptr, nullptr, nullptr,
                        &weights),
            TEGULA_OK);
  tegula_product product = blank_product();
  product.a = rows_of(a.data(), TEGULA_F16, 1, k);
  product.weights = weights;
  product.d = rows_of(d.data(), TEGULA_F32, 1, n);
  EXPECT_EQ(tegula_matmul(&product), TEGULA_OK);
  EXPECT_THAT(d.read(), ElementsAre(-k, 2 * k, 12 * k));
  EXPECT_EQ(tegula_dequantize(weights, &of_floats, nullptr), TEGULA_OK);
  EXPECT_EQ(floats.read().back(), 12);
  tegula_weights_destroy(weights);

  EXPECT_EQ(tegula_quantize(TEGULA_WEIGHTS_INT4, 1, &of_floats, 24, 0, nullptr, &weights),
            TEGULA_INVALID_ARGUMENT);
  EXPECT_EQ(weights, nullptr);
  EXPECT_THAT(tegula_last_error(), HasSubstr("group size is 24"));
}

TEST_P(FromC, GemmFollowsBlasForEveryTransposeAndLeadingDimension) {
  constexpr int m = 5;
  constexpr int n = 3;
  constexpr int k = 7;
  constexpr size_t ld = 9;
  const std::vector<float> a = small_integers(ld * ld, 1);
  const std::vector<float> b = small_integers(ld * ld, 2);
  for (const std::string trans : {"NN", "nT", "tn", "Cc"}) {
    const auto at = [&](const std::vector<float>& x, char how, size_t i, size_t j) {
      return how == 'N' || how == 'n' ? x[i + j * ld] : x[j + i * ld];
    };
    std::vector<float> expected = small_integers(ld * n, 3);
    const Buffer left(device(), a);
    const Buffer right(device(), b);
    const Buffer c(device(), expected);
    for (size_t i = 0; i < m; ++i) {
      for (size_t j = 0; j < n; ++j) {
        expected[i + j * ld] *= -3;
        for (size_t l = 0; l < k; ++l)
          expected[i + j * ld] += 2 * at(a, trans[0], i, l) * at(b, trans[1], l, j);
      }
    }
    ASSERT_EQ(tegula_gemm(trans[0], trans[1], m, n, k, 2, left.data(), ld, right.data(), ld, -3,
                          c.data(), ld, TEGULA_F32, TEGULA_F32, nullptr),
              TEGULA_OK)
        << tegula_last_error();
    EXPECT_EQ(c.read(), expected) << trans;
  }
}

TEST_P(FromC, AFactorOfZeroReadsNothing) {
  const Buffer c(device(), std::vector<float>{NAN, 2});
  const auto scale = [&](double beta, float* data) {
    return tegula_gemm('N', 'N', 1, 1, 4, 0, nullptr, 1, nullptr, 4, beta, data, 1, TEGULA_F32,
                       TEGULA_F32, nullptr);
  };
  EXPECT_EQ(scale(0, c.data()), TEGULA_OK);
  EXPECT_EQ(scale(3, c.data() + 1), TEGULA_OK);
  EXPECT_THAT(c.read(), ElementsAre(0, 6));
}

TEST_P(FromC, APlanRunsABatchWithScalesBiasAndActivationOnNewData) {
  const Buffer a(device(), std::vector<int8_t>{1, 2, -3, 4});
  const Buffer b(device(), std::vector<int8_t>{1, 2, 3, 4});
  const Buffer scales(device(), std::vector<float>{0.5, 2, 1});
  const Buffer bias(device(), std::vector<float>{1, -30});
  const Buffer<float> d(device(), 4);
  tegula_product product = blank_product();
  product.batch = 2;
  product.a = rows_of(nullptr, TEGULA_I8, 1, 2, 2);
  product.b = rows_of(nullptr, TEGULA_I8, 2, 2);
  product.d = rows_of(nullptr, TEGULA_F32, 1, 2, 2);
  product.scale_a = rows_of(nullptr, TEGULA_F32, 1, 1);
  product.scale_b = rows_of(nullptr, TEGULA_F32, 1, 2);
  product.bias = rows_of(nullptr, TEGULA_F32, 1, 2);
  product.activation = TEGULA_RELU;
  tegula_plan* plan = nullptr;
  ASSERT_EQ(tegula_plan_create(&product, &plan), TEGULA_OK) << tegula_last_error();
  EXPECT_THAT(tegula_plan_describe(plan), HasSubstr("relu"));
  EXPECT_EQ(tegula_plan_run(plan, &product), TEGULA_INVALID_ARGUMENT);

  product.a.data = a.data();
  product.b.data = b.data();
  product.d.data = d.data();
  product.scale_a.data = scales.data();
  product.scale_b.data = scales.data() + 1;
  product.bias.data = bias.data();
  EXPECT_EQ(tegula_plan_run(plan, &product), TEGULA_OK) << tegula_last_error();
  EXPECT_THAT(d.read(), ElementsAre(8, 0, 10, 0));

  product.activation = TEGULA_NO_ACTIVATION;
  EXPECT_EQ(tegula_plan_run(plan, &product), TEGULA_INVALID_ARGUMENT);
  EXPECT_THAT(tegula_last_error(), HasSubstr("differs from its plan in bias or activation"));
  tegula_plan_destroy(plan);
  EXPECT_EQ(tegula_matmul(&product), TEGULA_OK) << tegula_last_error();
  EXPECT_THAT(d.read(), ElementsAre(8, -25, 10, -25));
}

TEST(CInterface, AFailureIsAStatusAndATextOfItsOwnThread) {
  float x = 7;
  const auto blas = [&](char trans, int64_t m, int64_t ld, tegula_type type) {
    return tegula_gemm(trans, 'N', m, 1, 1, 1, &x, ld, &x, 1, 0, &x, 2, type, TEGULA_F32, nullptr);
  };
  const auto expect = [](tegula_status got, tegula_status status, const char* words) {
    EXPECT_EQ(got, status) << words;
    EXPECT_THAT(tegula_last_error(), HasSubstr(words));
  };
  expect(blas('X', 1, 1, TEGULA_F32), TEGULA_INVALID_ARGUMENT, "trans_a");
  expect(blas('N', -1, 1, TEGULA_F32), TEGULA_INVALID_ARGUMENT, "negative");
  expect(blas('N', 2, 1, TEGULA_F32), TEGULA_INVALID_ARGUMENT, "lda is 1");
  expect(blas('N', 1, 1, 99), TEGULA_INVALID_ARGUMENT, "input is 99");
  expect(blas('N', 1, 1, TEGULA_I32), TEGULA_UNSUPPORTED, "a and b are i32");
  expect(blas('N', 1, 1, TEGULA_F32), TEGULA_INVALID_ARGUMENT, "overlaps");
  EXPECT_EQ(x, 7);

  tegula_product product = {};
  expect(tegula_matmul(nullptr), TEGULA_INVALID_ARGUMENT, "NULL");
  expect(tegula_matmul(&product), TEGULA_INVALID_ARGUMENT, "TEGULA_PRODUCT_INIT");
  expect(tegula_plan_run(nullptr, &product), TEGULA_INVALID_ARGUMENT, "plan is NULL");
  product = blank_product();
  product.a = product.b = product.d = rows_of(nullptr, TEGULA_F32, 1, 1);
  product.activation = 5;
  auto* plan = reinterpret_cast<tegula_plan*>(&x);
  expect(tegula_plan_create(&product, &plan), TEGULA_INVALID_ARGUMENT, "activation is 5");
  EXPECT_EQ(plan, nullptr);
  product.bias = rows_of(nullptr, TEGULA_F32, 1, 3);
  expect(tegula_plan_create(&product, &plan), TEGULA_INVALID_ARGUMENT, "bias is 1 x 3");
  std::thread([] { EXPECT_STREQ(tegula_last_error(), ""); }).join();
}

}  // namespace
}  // namespace tegula::test
