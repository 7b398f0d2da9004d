// The kernels of examples/tiles, on whole, ragged, unaligned and empty tensors.
#include <algorithm>

#include "tile/tile_test.hpp"

namespace tegula::test {
namespace {

class TileExample : public TileTest {
 protected:
  tile::Kernel example(const std::string& name, const std::string& function, int cluster = 1) {
    return compile("examples/tiles/" + name + ".cu", function, cluster);
  }

  struct Arrangement {
    Placement a = aligned;
    Placement b = aligned;
    Placement c = aligned;
    uint32_t blocks = 2;
  };

  template <class T>
  void expect_product(const tile::Kernel& gemm, std::array<int, 4> sizes, const Arrangement& p) {
    const auto [batch, m, n, k] = sizes;
    Tensor<T> a(device(), batch, m, k, p.a);
    Tensor<T> b(device(), batch, k, n, p.b);
    Tensor<T> c(device(), batch, m, n, p.c);
    gemm.launch({.grid = {p.blocks}}, a.randomize().template span<3>(),
                b.randomize().template span<3>(), c.template span<3>());
    EXPECT_TRUE(c.holds([&](int q, int i, int j) { return dot(a, b, q, i, j); }))
        << batch << " x " << m << " x " << n << " x " << k;
  }
};

TEGULA_TEST_ON(TileExample, "cuda:0", "emulated:sm_80", "emulated:sm_90a", TEGULA_EMULATED_AMD);

TEST_P(TileExample, VectorAdd) {
  const tile::Kernel add = example("vector_add", "vector_add<float, 2048>");
  for (const Placement& placement : {aligned, unaligned, strided}) {
    for (const int size : {0, 1, 4096, 4100, 5001}) {
      Tensor<float> x(device(), 1, 1, size, placement);
      Tensor<float> y(device(), 1, 1, size);
      Tensor<float> sum(device(), 1, 1, size, placement);
      add.launch({.grid = {blocks_for(size, 2048)}}, x.randomize().span<1>(),
                 y.randomize().span<1>(), sum.span<1>());
      EXPECT_TRUE(sum.holds([&](int, int, int i) { return x(0, 0, i) + y(0, 0, i); })) << size;

      // In place, and with a block that lies wholly outside.
      add.launch({.grid = {blocks_for(size, 2048) + 1}}, x.span<1>(), y.span<1>(), x.span<1>());
      EXPECT_TRUE(x.holds([&](int, int, int i) { return x(0, 0, i) + y(0, 0, i); })) << size;
    }
  }
}

TEST_P(TileExample, Transpose) {
  const tile::Kernel transpose = example("transpose", "transpose_matrix<float, 64, 128>");
  for (const Placement& placement : {aligned, unaligned, by_columns}) {
    for (const auto& [rows, columns] : {std::pair(128, 256), {1, 1}, {67, 133}, {0, 5}}) {
      Tensor<float> in(device(), 1, rows, columns, placement);
      Tensor<float> out(device(), 1, columns, rows, placement);
      in.fill([next = 0]() mutable { return next++; });
      transpose.launch({.grid = {blocks_for(columns, 128), blocks_for(rows, 64)}}, in.span<2>(),
                       out.span<2>());
      EXPECT_TRUE(out.holds([&](int, int i, int j) { return in(0, j, i); })) << rows;
    }
  }
}

TEST_P(TileExample, LayerNorm) {
  const tile::Kernel norm = example("layer_norm", "layer_norm<float, 4, 1024>");
  constexpr float epsilon = 1e-5F;
  for (const Placement& placement : {aligned, unaligned}) {
    for (const auto& [rows, width] : {std::pair(8, 1024), {7, 777}, {3, 1}}) {
      Tensor<float> in(device(), 1, rows, width, placement);
      Tensor<float> scale(device(), 1, 1, width, placement);
      Tensor<float> shift(device(), 1, 1, width);
      Tensor<float> out(device(), 1, rows, width, placement);
      // Far from zero, so that padding that entered the variance would show.
      in.fill([random = std::mt19937()]() mutable { return 10 + random() % 64 / 16.0; });
      norm.launch({.grid = {blocks_for(rows, 4)}}, in.span<2>(), scale.randomize().span<1>(),
                  shift.randomize().span<1>(), out.span<2>(), epsilon);

      std::vector<double> means;
      std::vector<double> deviations;
      for (int i = 0; i < rows; ++i) {
        const double mean = sum_of(width, [&](int j) { return in(0, i, j); }) / width;
        const double squares =
            sum_of(width, [&](int j) { return std::pow(in(0, i, j) - mean, 2); });
        means.push_back(mean);
        deviations.push_back(std::sqrt(squares / width + epsilon));
      }
      const auto expected = [&](int, int i, int j) {
        return (in(0, i, j) - means[i]) / deviations[i] * scale(0, 0, j) + shift(0, 0, j);
      };
      EXPECT_TRUE(out.holds(expected, 1e-5, 1)) << width;
    }
  }
}

TEST_P(TileExample, Softmax) {
  const tile::Kernel softmax = example("softmax", "softmax<half_t, 2, 4096>");
  for (const Placement& placement : {aligned, unaligned}) {
    for (const auto& [rows, width] : {std::pair(4, 4096), {3, 1001}, {1, 1}}) {
      Tensor<half_t> in(device(), 1, rows, width, placement);
      Tensor<half_t> out(device(), 1, rows, width, placement);
      // Without the maximum, each weight would underflow.
      in.fill([random = std::mt19937()]() mutable { return random() % 16 / 8.0 - 200; });
      softmax.launch({.grid = {blocks_for(rows, 2)}}, in.span<2>(), out.span<2>());

      std::vector<double> totals(rows);
      for (int i = 0; i < rows; ++i) {
        totals[i] = sum_of(width, [&](int j) { return std::exp(in(0, i, j)); });
      }
      const auto expected = [&](int, int i, int j) { return std::exp(in(0, i, j)) / totals[i]; };
      EXPECT_TRUE(out.holds(expected, 0x1p-10)) << width;
    }
  }
}

TEST_P(TileExample, GemmWithItsOwnEpilogue) {
  const tile::Kernel linear = example("linear_silu", "linear_silu<bfloat16_t, 128, 128, 64>");
  for (const auto& [m, n, k] : {std::tuple(128, 256, 128), {130, 136, 75}, {1, 8, 1}}) {
    Tensor<bfloat16_t> x(device(), 1, m, k);
    Tensor<bfloat16_t> weights(device(), 1, n, k);
    Tensor<float> bias(device(), 1, 1, n, unaligned);
    Tensor<bfloat16_t> y(device(), 1, m, n);
    linear.launch({.grid = {blocks_for(n, 128), blocks_for(m, 128)}}, x.randomize(0.125).span<2>(),
                  weights.randomize(0.125).span<2>(), bias.randomize().span<1>(), y.span<2>());
    const auto expected = [&](int, int i, int j) {
      const double z =
          bias(0, 0, j) + sum_of(x.columns(), [&](int l) { return x(0, i, l) * weights(0, j, l); });
      return z / (1 + std::exp(-z));
    };
    EXPECT_TRUE(y.holds(expected, 0x1p-7)) << m;
  }
}

TEST_P(TileExample, RunningSum) {
  Tensor<float> in(device(), 1, 7, 1001, unaligned);
  Tensor<float> out(device(), 1, 7, 1001);
  example("running_sum", "running_sum<float, 4, 1024>")
      .launch({.grid = {2}}, in.randomize().span<2>(), out.span<2>());
  EXPECT_TRUE(out.holds(
      [&](int, int i, int j) { return sum_of(j + 1, [&](int l) { return in(0, i, l); }); }));
}

TEST_P(TileExample, GroupedGemm) {
  const std::vector<int> ends = {130, 130, 131, 400};
  Tensor<half_t> a(device(), 1, 400, 100);
  Tensor<half_t> b(device(), 4, 136, 100);
  Tensor<half_t> c(device(), 1, 400, 136);
  const Buffer on_device(device(), ends);
  example("grouped_gemm", "grouped_gemm<half_t, 128, 128, 64>")
      .launch({.grid = {3}}, a.randomize().span<2>(), b.randomize().span<3>(),
              tile::tensor_span(on_device.data(), tile::extents{4}), c.span<2>());
  EXPECT_TRUE(c.holds([&](int, int i, int j) {
    const auto group = static_cast<int>(std::ranges::upper_bound(ends, i) - ends.begin());
    return sum_of(100, [&](int k) { return a(0, i, k) * b(group, j, k); });
  }));
}

TEST_P(TileExample, AttentionWithSharedHeadsAndRaggedLengths) {
  constexpr int heads = 4;
  constexpr int width = 64;
  constexpr float scale = 1.0F / 32;
  const std::vector<int> starts = {0, 3, 3, 153};
  const int tokens = starts.back();
  Tensor<half_t> q(device(), tokens, heads, width);
  Tensor<half_t> k(device(), tokens, heads / 2, width);
  Tensor<half_t> v(device(), tokens, heads / 2, width);
  Tensor<half_t> out(device(), tokens, heads, width);
  const Buffer on_device(device(), starts);
  example("attention", "attention<half_t, 64, 128, 64>")
      .launch({.grid = {2, heads, 3}}, q.randomize().span<3>(), k.randomize().span<3>(),
              v.randomize().span<3>(), tile::tensor_span(on_device.data(), tile::extents{4}),
              out.span<3>(), scale);

  std::vector<double> weights;
  const auto expected = [&](int token, int head, int column) {
    const int first = *(std::ranges::upper_bound(starts, token) - 1);
    const int seen = token - first + 1;
    for (int j = 0; column == 0 && j < seen; ++j) {
      weights.resize(seen);
      weights[j] = std::exp(scale * sum_of(width, [&](int l) {
                              return q(token, head, l) * k(first + j, head / 2, l);
                            }));
    }
    return sum_of(seen, [&](int j) { return weights[j] * v(first + j, head / 2, column); }) /
           sum_of(seen, [&](int j) { return weights[j]; });
  };
  // The weights are rounded to f16, and so is the result. No value exceeds 4.
  EXPECT_TRUE(out.holds(expected, 0x1p-10, 4));
}

TEST_P(TileExample, BatchedGemm) {
  const tile::Kernel gemm = example("batched_gemm", "batched_gemm<half_t, 1, 128, 256, 64>");
  expect_product<half_t>(gemm, {2, 128, 256, 128}, {.blocks = gemm.resident_blocks()});
  expect_product<half_t>(gemm, {2, 131, 264, 70}, {});
  expect_product<half_t>(gemm, {3, 5, 8, 3}, {.b = {.broadcast = true}});
  // Each tile ends at another place in the ring.
  for (const int k : {64, 192, 330}) expect_product<half_t>(gemm, {3, 2, 8, k}, {.blocks = 1});
}

TEST_P(TileExample, BatchedGemmOnTensorsThatTmaCannotDescribe) {
  const tile::Kernel gemm = example("batched_gemm", "batched_gemm<half_t, 1, 128, 256, 64>");
  expect_product<half_t>(gemm, {1, 131, 264, 70}, {.a = unaligned});
  expect_product<half_t>(gemm, {2, 33, 40, 130}, {.a = strided, .b = by_columns});
  expect_product<half_t>(gemm, {2, 33, 40, 9}, {.c = unaligned});
  expect_product<half_t>(gemm, {1, 33, 259, 9}, {});
  expect_product<half_t>(gemm, {2, 3, 8, 0}, {});
  expect_product<half_t>(gemm, {2, 0, 8, 8}, {});
  expect_product<half_t>(gemm, {0, 8, 8, 8}, {});
}

TEST_P(TileExample, BatchedGemmOnAClusterOfTwo) {
  const tile::Kernel gemm = example("batched_gemm", "batched_gemm<half_t, 1, 256, 256, 64>", 2);
  expect_product<half_t>(gemm, {4, 256, 256, 128}, {.blocks = gemm.resident_blocks()});
  // One block of the second cluster has no rows.
  expect_product<half_t>(gemm, {1, 300, 264, 70}, {});
  expect_product<half_t>(gemm, {2, 129, 8, 330}, {.blocks = 1});
  expect_product<half_t>(gemm, {1, 257, 9, 70}, {.b = unaligned});
}

TEST_P(TileExample, OffsetsPast32Bits) {
  // Two rows of ones, 2^31 elements apart, with room for results beside each.
  constexpr int64_t pitch = (1L << 31) + 64;
  const Buffer<half_t> memory(device(), pitch + 32);
  const std::vector<half_t> ones(8, 1);
  for (const int64_t at : {0L, pitch}) detail::copy(device(), memory.data() + at, ones.data(), 16);
  const auto last_of = [&](int64_t start) {
    half_t value = 0;
    detail::copy(device(), &value, memory.data() + pitch + start + 7, sizeof(value));
    return static_cast<float>(value);
  };
  using tile::extents;
  const auto rows = [&](int64_t start) {
    return tile::tensor_span<half_t, 2>(memory.data() + start, {extents{2, 8}, extents{pitch, 1}});
  };
  example("softmax", "softmax<half_t, 2, 4096>").launch({}, rows(0), rows(8));
  EXPECT_EQ(last_of(8), 0.125F);

  const tile::Kernel gemm = example("batched_gemm", "batched_gemm<half_t, 1, 128, 256, 64>");
  const auto matrix = [&](int64_t start, int columns) {
    return tile::tensor_span<half_t, 3>(memory.data() + start,
                                        {extents{1, 2, columns}, extents{0, pitch, 1}});
  };
  gemm.launch({}, matrix(0, 2), matrix(0, 8), matrix(16, 8));
  EXPECT_EQ(last_of(16), 2);
  gemm.launch({}, matrix(9, 2), matrix(0, 8), matrix(24, 8));
  EXPECT_EQ(last_of(24), 0.25F);
}

TEST_P(TileExample, BatchedGemmWithTwoMatricesInATile) {
  const tile::Kernel gemm = example("batched_gemm", "batched_gemm<bfloat16_t, 2, 128, 128, 64>");
  expect_product<bfloat16_t>(gemm, {4, 128, 128, 64}, {});
  expect_product<bfloat16_t>(gemm, {3, 131, 136, 70}, {});
}

}  // namespace
}  // namespace tegula::test
