// Scans, rearrangements, atomics, scalars and the names of cuda::tiles, against plain loops.
#include <algorithm>
#include <bit>
#include <cfenv>
#include <cstring>
#include <limits>
#include <numeric>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "support/parallel.hpp"
#include "support/runtime_fixtures.hpp"
#include "tile/tile_test.hpp"

namespace tegula::test {
namespace {

using testing::ElementsAre;
using tile::extents;
using tile::tensor_span;

constexpr const char* products = "tests/tile/kernels/products.cu";

constexpr const char* kernels = "tests/tile/kernels/vocabulary.cu";

class TileVocabulary : public TileTest {
 protected:
  tile::Kernel kernel(const std::string& function, tile::Hints hints = {}) const {
    return {device(), Program::from_file(kernels), function, hints};
  }

  Buffer<float> floats(size_t count) const { return {device(), std::vector<float>(count, -99)}; }
};

TEGULA_TEST_ON(TileVocabulary, "cuda:0", "emulated:sm_90a", "emulated:gfx942");

// Appends element(i, j) for each place of a matrix.
void append(std::vector<float>& all, int rows, int columns,
            const std::function<double(int, int)>& element) {
  for (int n = 0; n < rows * columns; ++n)
    all.push_back(static_cast<float>(element(n / columns, n % columns)));
}

// Zeros of two signs differ, and all NaNs are alike.
testing::AssertionResult are_same(const std::vector<float>& found,
                                  const std::vector<float>& wanted) {
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (std::isnan(found.at(i)) && std::isnan(wanted[i])) continue;
    if (std::bit_cast<int>(found[i]) == std::bit_cast<int>(wanted[i])) continue;
    return testing::AssertionFailure() << fmt::format("{} is {}, not {}", i, found[i], wanted[i]);
  }
  return testing::AssertionSuccess();
}

TEST_P(TileVocabulary, ScansAndRearrangements) {
  struct Case {
    const char* type;
    int rows;
    int columns;
  };

  for (const Case& tile : {Case{"float", 128, 64}, {"int8_t", 4, 8}, {"double", 2, 2048}}) {
    const int rows = tile.rows;
    const int columns = tile.columns;
    std::vector<float> in(rows * columns + 1);
    std::ranges::generate(in, [random = std::mt19937()]() mutable { return random() % 100 + 1; });
    const auto x = [&](int i, int j) { return in[i * columns + j]; };
    const auto y = [&](int i, int j) { return in[i * columns + j + 1]; };
    const auto sums = [&](int step, int offset, int count) {
      double sum = 0;
      for (int n = 0; n < count; ++n) sum += in[offset + n * step];
      return sum;
    };
    std::vector<float> all;
    append(all, rows, columns, [&](int i, int j) { return sums(columns, j, i + 1); });
    append(all, rows, columns, [&](int i, int j) { return sums(1, i * columns, j + 1); });
    append(all, columns, rows, [&](int j, int i) { return sums(columns, j + 1, i + 1); });
    append(all, 2 * rows, columns,
           [&](int i, int j) { return i < rows ? x(i, j) : y(i - rows, j); });
    append(all, rows, 2 * columns,
           [&](int i, int j) { return j < columns ? y(i, j) : x(i, j - columns); });
    append(all, rows, 2 * columns,
           [&](int i, int j) { return j % 2 == 0 ? x(i, j / 2) : y(i, j / 2); });
    append(all, 2 * rows, columns,
           [&](int i, int j) { return i % 2 == 0 ? x(i / 2, j) : y(i / 2, j); });
    append(all, rows / 2, columns / 4,
           [&](int i, int j) { return x(rows / 2 + i, columns / 2 + j); });
    append(all, rows, columns / 2, [&](int i, int j) { return y(i, columns / 2 + j); });
    append(all, rows, columns, y);
    append(all, columns, rows, [&](int j, int i) { return y(i, j); });
    append(all, 2 * columns, rows / 2,
           [&](int j, int i) { return y(j / columns * rows / 2 + i, j % columns); });
    append(all, 2 * rows, columns,
           [&](int i, int) { return sums(1, i % rows * columns, columns); });
    all.push_back(x(rows - 1, 1));

    const Buffer source(device(), in);
    const Buffer out = floats(all.size());
    kernel(fmt::format("moves<{}, {}, {}>", tile.type, rows, columns))
        .launch({}, source.data(), out.data(), 1);
    EXPECT_TRUE(are_same(out.read(), all)) << tile.type;
  }
}

TEST_P(TileVocabulary, FiveAxes) {
  constexpr int cube = 3 * 3 * 5;
  std::vector<float> in(3 * 2 * cube);
  std::iota(in.begin(), in.end(), 1);
  std::vector<float> expected;
  for (int n = 0; n < 2 * 2 * 4 * 4 * 8; ++n) {
    const auto [a, b, c, d, e] = std::array{n / 256, n / 128 % 2, n / 32 % 4, n / 8 % 4, n % 8};
    const bool is_inside = c < 3 && d < 3 && e < 5;
    const float last = is_inside ? in[(4 + b) * cube + c * 15 + d * 5 + e] : 0;
    expected.push_back(in[(2 * a + 1) * cube + 2 * 15 + 5 + 3] - (a == 0 ? 0 : last));
  }
  const Buffer source(device(), in);
  const Buffer out = floats(expected.size());
  kernel("five_axes<>").launch({}, source.data(), out.data(), 3);
  EXPECT_EQ(out.read(), expected);
}

TEST_P(TileVocabulary, AccessesAtAnyOffsetAreMaskedOnBothSides) {
  const tile::Kernel shifted = kernel("shifted<>");
  Tensor<float> in(device(), 1, 10, 20);
  in.fill([x = 0]() mutable { return ++x; });
  for (const std::array<int64_t, 4> at : {std::array<int64_t, 4>{1, 4, 2, 0},
                                          {-3, -4, 5, 8},
                                          {5, 7, -1, -5},
                                          {-1, -2, -2, -4},
                                          {INT64_MIN, 0, 0, 0},
                                          {0, INT64_MAX, 0, 0},
                                          {0, 0, -8, 0}}) {
    Tensor<float> out(device(), 1, 10, 20);
    shifted.launch({}, in.span<2>(), out.span<2>(), at[0], at[1], static_cast<int>(at[2]),
                   static_cast<int>(at[3]));
    EXPECT_TRUE(out.holds([&](int, int row, int column) -> double {
      const int64_t i = row - at[2];
      const int64_t j = column - at[3];
      if (i < 0 || i >= 8 || j < 0 || j >= 16) return NAN;
      const bool is_inside = at[0] >= -i && at[0] < 10 - i && at[1] >= -j && at[1] < 20 - j;
      return is_inside ? in(0, static_cast<int>(at[0] + i), static_cast<int>(at[1] + j)) : -7;
    })) << at[0]
        << ", " << at[1];
  }
}

TEST_P(TileVocabulary, NamesOfCudaTiles) {
  const std::vector<std::vector<float>> results = {{2, -1, 0, 3},          // ceildiv
                                                   {-2, 1, 0, -3},         // floordiv
                                                   {1, -0.0, 0, 1},        // remainder
                                                   {1, -1, 0, 2},          // mulhi
                                                   {4, -1, 1, 6},          // add
                                                   {-2, 3, 1, -4},         // sub
                                                   {9, 4, 0, 25},          // mul
                                                   {1, -1, 0, 2},          // div
                                                   {9, -6, 0, 15},         // fma
                                                   {3, 1, NAN, 5},         // max
                                                   {1, -2, 1, 1},          // min
                                                   {0, 0, 1, 0},           // isinf
                                                   {128, -128, 0, 129},    // element_bitcast
                                                   {3, -2, 0, -INFINITY},  // paddings
                                                   {3, -2, 0, NAN},
                                                   {4, -4, -4, -24},                // partial_prod
                                                   {9, -16, 0, 25},                 // matmul
                                                   {1, 1},                          // ones
                                                   {-24, 5, NAN, 0, 1, 8, -1, -8},  // reductions
                                                   {14, 5, -2, 5},         // tiles of one element
                                                   {7, 0.5, 3, 2, 8, 0}};  // scalars
  std::vector<float> expected;
  for (const std::vector<float>& result : results)
    expected.insert(expected.end(), result.begin(), result.end());
  const std::vector<float> approximate = {8, 0.25, 1, 32, 0.75, -0.5, 0, 1.25};

  const Buffer in(device(), std::vector<float>{3, -2, 0, 5});
  const Buffer out = floats(expected.size() + approximate.size());
  kernel("names<>").launch({}, in.data(), out.data(), 8);
  const std::vector<float> found = out.read();
  EXPECT_TRUE(are_same(found, expected));
  for (size_t i = 0; i < approximate.size(); ++i)
    EXPECT_FLOAT_EQ(found[expected.size() + i], approximate[i]);
}

TEST_P(TileVocabulary, RoundsAsTheHostDoesInEveryMode) {
  constexpr int count = 256;
  using Limits = std::numeric_limits<float>;
  const std::array special = {0.0F,           -0.0F,         1.0F,
                              -1.0F,          0x1p-100F,     Limits::max(),
                              -Limits::max(), Limits::min(), -Limits::denorm_min(),
                              INFINITY};
  std::vector<float> in(3 * count);
  std::ranges::generate(in, [random = std::mt19937()]() mutable {
    return std::uniform_real_distribution<float>(-4, 4)(random);
  });
  for (int i = 0; i < 100; ++i) {
    in[i] = special.at(i / 10);
    in[count + i] = special.at(i % 10);
    in[2 * count + i] = special.at(i % 7);
  }
  std::vector<float> expected;
  for (const int mode : {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD}) {
    std::fesetround(mode);
    append(expected, 6, count, [&](int operation, int i) {
      // The compiler must not compute these before the mode is set.
      const volatile float x = in[i];
      const volatile float y = in[count + i];
      return std::array{x + y, x - y, x * y, x / y, std::fma(x, y, in[2 * count + i]), std::sqrt(x)}
          .at(operation);
    });
  }
  std::fesetround(FE_TONEAREST);
  const auto flushed = [](float x) {
    return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x;
  };
  append(expected, 1, count,
         [&](int, int i) { return flushed(flushed(in[i]) * flushed(in[count + i])); });

  const Buffer source(device(), in);
  const Buffer out = floats(expected.size());
  kernel("roundings<>").launch({}, source.data(), out.data());
  EXPECT_TRUE(are_same(out.read(), expected));
}

TEST_P(TileVocabulary, MoreMathAndWideProducts) {
  const std::vector<float> x = {3, -2, 0.25, 5};
  const std::vector<int64_t> wide = {
      0, 1, -1, INT64_MAX, INT64_MIN, 0xffffffff, 0x123456789abcdef, -0x7654321fedcba987};
  const Buffer in(device(), x);
  const Buffer factors(device(), wide);
  const Buffer out = floats(7 * x.size());
  const Buffer<int64_t> products(device(), 128);
  kernel("more_math<>").launch({}, in.data(), out.data(), factors.data(), products.data());

  std::vector<float> expected;
  append(expected, 7, 4, [&](int function, int i) {
    const double v = x[i];
    return std::array{std::tan(v),
                      std::sinh(v),
                      std::cosh(v),
                      std::atan2(v, -2),
                      std::exp(v),
                      std::tanh(v),
                      1 / std::sqrt(v * v + 1)}
        .at(function);
  });
  EXPECT_THAT(out.read(), testing::Pointwise(testing::FloatEq(), expected));
  const std::vector<int64_t> found = products.read();
  for (int n = 0; n < 64; ++n) {
    const int64_t a = wide[n / 8];
    const int64_t b = wide[n % 8];
    EXPECT_EQ(found[n], static_cast<int64_t>(static_cast<__int128_t>(a) * b >> 64)) << n;
    const __uint128_t product =
        static_cast<__uint128_t>(static_cast<uint64_t>(a)) * static_cast<uint64_t>(b);
    EXPECT_EQ(found[64 + n], static_cast<int64_t>(product >> 64)) << n;
  }
}

TEST_P(TileVocabulary, AtomicsHappenOnceForEachElement) {
  const auto zeros = [&](auto zero) { return Buffer(device(), std::vector(16, zero)); };
  const auto as_floats = [](const auto& buffer) {
    const auto values = buffer.read();
    return std::vector<float>(values.begin(), values.end());
  };
  const Buffer ints = zeros(0);
  const Buffer longs = zeros(int64_t{0});
  const Buffer singles = zeros(0.0F);
  const Buffer doubles = zeros(0.0);
  const Buffer halves = zeros(half_t(0));
  const Buffer bits(device(), std::vector<unsigned>{0xff, 0x10, 0, 1});
  kernel("updates<>")
      .launch({.grid = {3}}, ints.data(), longs.data(), singles.data(), doubles.data(),
              halves.data(), bits.data());
  const std::vector<float> expected = {384, 384, 384, 384, 12, 0, 0, -6, -6, -3, 0, 0, 0, 0, 0, 3};
  EXPECT_EQ(as_floats(ints), expected);
  EXPECT_EQ(as_floats(longs), expected);
  EXPECT_EQ(as_floats(singles), expected);
  EXPECT_EQ(as_floats(doubles), expected);
  EXPECT_EQ(as_floats(halves), expected);
  EXPECT_THAT(bits.read(), ElementsAre(0xf8, 0x17, 9, 1U << 31));

  const Buffer counts(device(), std::vector{0, 0, 0});
  kernel("counts_once<>", {.cluster = 2}).launch({.grid = {3}}, counts.data());
  EXPECT_THAT(counts.read(), ElementsAre(3, 3 * 512, 3 * 512));
}

TEST_P(TileVocabulary, AtomicsGiveWhatTheyFoundAndOrderBlocks) {
  constexpr int blocks = 20;
  std::vector<int> expected;
  for (int i = 0; i < 64; ++i) expected.push_back(i * blocks * (blocks + 1) / 2);
  for (int i = 0; i < 256; ++i) expected.push_back(i % 4);
  expected.insert(expected.end(), {7, 8, 9, 10, 0, -1, 9, 20});
  const Buffer counter(device(), std::vector{0});
  const Buffer parts(device(), std::vector(64 * blocks, 0));
  const Buffer out(device(), std::vector(expected.size(), 0));
  kernel("last_block_sums<int>")
      .launch({.grid = {blocks}}, counter.data(), parts.data(), out.data());
  EXPECT_EQ(out.read(), expected);
}

TEST_P(TileVocabulary, PrintsATileOnce) {
  const tile::Kernel prints = kernel("prints<>", {.cluster = 2});
  testing::internal::CaptureStdout();
  prints.launch({});
  device().synchronize();
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "-1 0\n1 2\n\n3 4\n5 6\n0 0.5\n0.25 0.75\n");
}

TEST_P(TileVocabulary, AScalarFromATileSteersTheFeed) {
  Tensor<half_t> a(device(), 1, 64, 192);
  Tensor<float> c(device(), 1, 64, 64);
  const Buffer steps(device(), std::vector{2});
  const auto run = [&](const char* function) {
    compile(products, function)
        .launch({}, a.span<2>(), tensor_span(steps.data(), extents{1}), c.span<2>());
  };
  a.randomize();
  for (const char* function : {"counted_product<false>", "counted_product<true>"}) {
    c.fill([] { return NAN; });
    run(function);
    EXPECT_TRUE(c.holds([&](int, int i, int j) {
      return sum_of(128, [&](int k) { return a(0, i, k) * a(0, j, k); });
    })) << function;
  }
}

TEST_P(TileVocabulary, ACastOperandIsAValueThatCanBeAssignedTo) {
  Tensor<half_t> a(device(), 1, 128, 192);
  Tensor<float> c(device(), 1, 128, 128);
  compile(products, "cast_product<true>").launch({}, a.randomize().span<2>(), c.span<2>(), 1);
  EXPECT_TRUE(c.holds([&](int, int i, int j) {
    return sum_of(192, [&](int k) { return a(0, i, k) * a(0, j, k) * (k / 64 == 1 ? 2 : 1); });
  }));
}

TEST_P(TileVocabulary, TheEmulatorReportsBrokenAssumptionsAndIndices) {
  if (!device().backend().uses_host_memory()) GTEST_SKIP() << "a GPU does not check them";
  const Buffer in = floats(64);
  const Buffer out = floats(1024);
  const tile::Kernel names = kernel("names<>");
  const auto reports = [&](std::string_view text, int offset, int number) {
    return fails_with(ErrorCode::device_fault, text,
                      [&] { names.launch({}, in.data() + offset, out.data(), number); });
  };
  EXPECT_TRUE(reports("is not aligned", 1, 8));
  EXPECT_TRUE(reports("is not the multiple", 0, 6));
  EXPECT_TRUE(reports("is below", 0, -4));
  EXPECT_TRUE(reports("is above", 0, 12));
  EXPECT_TRUE(fails_with(ErrorCode::device_fault, "extract() has an index outside", [&] {
    kernel("moves<int8_t, 4, 8>").launch({}, in.data(), out.data(), 2);
  }));
}

TEST_P(TileVocabulary, AKernelsHintsOverrideItsFilesAndItsNameHidesTheLanguages) {
  const Program program(R"(#define TEGULA_TILE_OCCUPANCY 3
      #include <tegula/tile.hpp>
      using namespace tegula::tile;
      void add(int* out) { store(out, 10 * detail::cluster_blocks + detail::occupancy); })",
                        {"TEGULA_TILE_CLUSTER=2"});
  const Buffer<int> out(device(), 2);
  tile::Kernel(device(), program, "add", {.cluster = 1}).launch({}, out.data());
  tile::Kernel(device(), program, "add", {.occupancy = 4}).launch({}, out.data() + 1);
  EXPECT_THAT(out.read(), ElementsAre(13, 24));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "cluster is 3",
                         [&] { tile::Kernel(device(), program, "add", {.cluster = 3}); }));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, "occupancy is 9",
                         [&] { tile::Kernel(device(), program, "add", {.occupancy = 9}); }));
}

class TileVocabularyCompiler : public WithCompiler {};

TEGULA_TEST_ON(TileVocabularyCompiler, "sm_90a", "gfx942");

TEST_P(TileVocabularyCompiler, Compiles) {
  const std::array functions = {"moves<half_t, 16, 32>", "names<>", "updates<>",
                                "last_block_sums<int>", "prints<>"};
  in_parallel(functions.size(), [&](size_t i) {
    const std::string entry = fmt::format("tegula::tile::entry<&{}>", functions.at(i));
    EXPECT_FALSE(Program::from_file(kernels).compile(GetParam(), entry).image.empty());
  });
}

TEST_P(TileVocabularyCompiler, AShapeErrorIsTheUsersLineAndTheShapes) {
  const Program program(R"(#include <tegula/tile.hpp>
      using namespace tegula::tile;
      void misuse() {
        zeros<tile<float, shape<4, 8>>>() + zeros<tile<int, shape<8, 4>>>();
      })");
  EXPECT_THAT([&] { program.compile(GetParam(), "tegula::tile::entry<&misuse>"); },
              testing::ThrowsMessage<Error>(testing::EndsWith(
                  ".cu:4: These shapes do not broadcast: counting from the last axis, the extents "
                  "must be equal or 1.\n  Given: shape<4, 8>, shape<8, 4>.")));
}

}  // namespace
}  // namespace tegula::test
