#include <cmath>
#include <functional>
#include <limits>
#include <random>

#include <tegula/program.hpp>
#include <tegula/wmma.hpp>

#include "runtime/backend.hpp"
#include "runtime/embedded_headers.hpp"
#include "support/devices.hpp"
#include "support/runtime_fixtures.hpp"

namespace tegula::test {
namespace {

constexpr int pitch = 64;
constexpr size_t scratch_bytes = size_t{3} * 8192;

using Values = std::vector<double>;

Values matrix_of(const std::function<double(int row, int column)>& element) {
  Values values(size_t{pitch} * pitch);
  for (int i = 0; i < pitch * pitch; ++i) values[i] = element(i / pitch, i % pitch);
  return values;
}

// From -4 to 4, so that every type holds them and their sums exactly.
Values small_integers(int seed, double offset = 0) {
  std::minstd_rand random(seed);
  return matrix_of([&](int, int) { return static_cast<double>(random() % 9) - 4 + offset; });
}

// Where a kernel keeps the matrices that its fragments load and store.
struct Placement {
  bool is_shared;
  int offset;  // 16 keeps every access aligned, and 1 none
};

constexpr Placement placements[] = {{true, 0}, {true, 16}, {true, 1}, {false, 0}, {false, 3}};

class Fragments : public OnDevice {
 protected:
  uint32_t warp_size() const { return device().backend().description().warp_size; }

  Values run(const char* entry, int which, Placement placement, const Values& a, const Values& b,
             const Values& c, uint32_t warps = 1) const {
    const Buffer<double> matrices[] = {{device(), a}, {device(), b}, {device(), c}};
    const Buffer<char> scratch(device(), scratch_bytes);

    const struct {
      void *a, *b, *c, *scratch;
      int offset;
    } arguments = {matrices[0].data(), matrices[1].data(), matrices[2].data(),
                   placement.is_shared ? nullptr : scratch.data(), placement.offset};

    program_.kernel(device(), entry).launch({.block = {warps * warp_size()}}, which, arguments);
    return matrices[2].read();
  }

 private:
  Program program_ = Program::from_file("tests/blocks/kernels/fragments.cu");
};

struct Product {
  const char* name;
  int m, n, k;
  double a_offset = 0;  // gives A as many bits as its type has
  double b_offset = 0;
};

// In the order of the kernel.
constexpr Product products[] = {
    {"int8, saturating", 16, 16, 16, -120}, {"f16", 16, 16, 16, 0x1p-7},
    {"f16 with f16 sums", 16, 16, 16},      {"bf16", 32, 32, 16, 0x1p-4},
    {"bf16, oblong", 32, 16, 32},           {"tf32", 16, 16, 16, 0x1p-7},
    {"f32", 16, 16, 16, 0x1p-14},           {"f64", 16, 16, 16, 0x1p-40},
    {"uint8 by int8", 32, 32, 32, 250},     {"e4m3", 16, 16, 32},
    {"e5m2 by e4m3", 16, 16, 16},           {"tf32 of depth 8", 16, 16, 8},
    {"f16 of depth 8", 32, 32, 8}};
constexpr Product nvidia_products[] = {
    {"f16 of 8 rows", 8, 32, 16}, {"int8 of 8 columns", 32, 8, 16}, {"f64 of 8 x 8", 8, 8, 4}};
constexpr Product amd_products[] = {{"e4m3 fnuz", 16, 16, 32},
                                    {"e5m2 fnuz by e4m3 fnuz", 16, 32, 16},
                                    {"int8 by uint8", 16, 16, 32, -120, 250}};

TEST_P(Fragments, MultiplyEveryTypeInEveryLayoutAndMemory) {
  std::vector<Product> all(std::begin(products), std::end(products));
  const auto& more = device().backend().description().is_amd() ? amd_products : nvidia_products;
  all.insert(all.end(), std::begin(more), std::end(more));
  for (int which = 0; which < std::ssize(all); ++which) {
    const Product& product = all[which];
    const Values a = small_integers(1, product.a_offset);
    const Values b = small_integers(2, product.b_offset);
    const Values c = small_integers(3);
    const Values expected = matrix_of([&](int row, int column) {
      double sum = c[row * pitch + column];
      for (int i = 0; row < product.m && column < product.n && i < product.k; ++i) {
        sum += a[row * pitch + i] * b[i * pitch + column];
      }
      return sum;
    });
    for (const Placement placement : placements) {
      EXPECT_TRUE(run("products", which, placement, a, b, c) == expected)
          << product.name << ", shared " << placement.is_shared << ", offset " << placement.offset;
    }
  }
}

TEST_P(Fragments, SaturateIntegerSumsOnRequest) {
  const Values ones = matrix_of([](int, int) { return 1; });
  const Values signs = matrix_of([](int row, int) { return row == 0 ? 1 : -1; });
  const Values near_limits =
      matrix_of([](int row, int) { return row == 0 ? 0x1p31 - 2 : -0x1p31; });
  const Values d = run("products", 0, {}, signs, ones, near_limits);
  EXPECT_EQ(d[0], 0x1p31 - 1);
  EXPECT_EQ(d[pitch], -0x1p31);
}

// The kernel's moves, of a matrix of 32 x 16.
constexpr int first_transpose = 4;
constexpr int cooperation = 8;

const Values numbered = matrix_of([](int row, int column) { return row * 16 + column + 1; });
const Values zeros = matrix_of([](int, int) { return 0; });
const Values copied = matrix_of([](int row, int column) {
  return row < 32 && column < 16 ? numbered[row * pitch + column] : 0;
});
const Values transposed =
    matrix_of([](int row, int column) { return copied[column * pitch + row]; });

TEST_P(Fragments, KnowTheirCoordinatesAndTranspose) {
  for (int which = 0; which < cooperation; ++which) {
    for (const Placement placement : placements) {
      EXPECT_TRUE(run("moves", which, placement, numbered, zeros, zeros) ==
                  (which < first_transpose ? copied : transposed))
          << "move " << which << ", offset " << placement.offset;
    }
  }
}

TEST_P(Fragments, ShareALoadAndAStoreAmongWarps) {
  for (const Placement placement : placements) {
    EXPECT_TRUE(run("moves", cooperation, placement, numbered, zeros, zeros, 3) == transposed);
  }
  const Values of_one_warp = run("moves", cooperation, {}, numbered, zeros, zeros, 1);
  EXPECT_TRUE(of_one_warp != zeros && of_one_warp != transposed);
}

TEST_P(Fragments, RunTheExample) {
  constexpr int size = 256;
  constexpr float scale = 2.1F;
  std::minstd_rand random(1);
  std::vector<wmma::bfloat16_t> a, b;
  std::vector<float> c;
  for (int i = 0; i < size * size; ++i) {
    a.emplace_back(static_cast<float>(random() % 9) - 4);
    b.emplace_back(static_cast<float>(random() % 9) - 4);
    c.push_back(static_cast<float>(random() % 9) - 4);
  }
  const Buffer a_buffer(device(), a), b_buffer(device(), b);
  const Buffer c_buffer(device(), c);
  const Buffer d(device(), std::vector(c.size(), std::numeric_limits<float>::signaling_NaN()));
  // 64 warps are needed, and two more have nothing to do.
  Program::from_file("examples/fragments/gemm.cu")
      .kernel(device(), "gemm")
      .launch({.grid = {22}, .block = {3 * warp_size()}}, size, size, size, scale, a_buffer.data(),
              b_buffer.data(), scale, c_buffer.data(), d.data());

  const std::vector<float> actual = d.read();
  const std::vector<float> rows(a.begin(), a.end()), columns(b.begin(), b.end());
  for (int i = 0; i < size * size; ++i) {
    const float* const row = &rows[i - i % size];
    const float* const column = &columns[size_t{size} * (i % size)];
    double sum = 0;
    for (int k = 0; k < size; ++k) sum += row[k] * column[k];
    // The sum is exact, which leaves the roundings of two products and an addition.
    ASSERT_NEAR(actual[i], scale * (sum + c[i]), 0x1p-23 * scale * (std::abs(sum) + std::abs(c[i])))
        << "element " << i;
  }
}

TEGULA_TEST_ON(Fragments, "emulated:sm_80", "emulated:sm_90a", "cuda:0", TEGULA_EMULATED_AMD);

TEST(FragmentKernels, CompileForRealCards) {
  try {
    // With every other device header, and with no include path or typedef.
    std::string all;
    for (const runtime::EmbeddedHeader& header : runtime::embedded_headers()) {
      const std::string name = header.name;
      if (name.find("/arch/") == std::string::npos) all += "#include <" + name + ">\n";
    }
    EXPECT_EQ(
        Program(all + "__global__ void k(half*, uint8_t) {}").compile("sm_90a").kernels.size(), 1);
    const Program example = Program::from_file("examples/fragments/gemm.cu");
    for (const char* arch : {"sm_80", "sm_90a"}) {
      EXPECT_EQ(example.compile(arch).kernels.at(0).stack_bytes, 0) << arch;
    }
    EXPECT_EQ(
        Program::from_file("tests/blocks/kernels/fragments.cu").compile("sm_80").kernels.size(), 2);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unavailable) throw;
    GTEST_SKIP() << error.what();
  }
}

TEST(FragmentMistakes, AreCompileErrorsThatNameTheFix) {
  const Program program(R"(
      #include <tegula/wmma.hpp>
      using namespace tegula::wmma;
      __global__ void kernel() {
        fragment<matrix_a, 16, 16, 16, half> no_layout;
        fragment<matrix_a, 4, 16, 16, half, row_major> too_short;
        fragment<accumulator, 16, 16, 16, int> sums;
        mma_sync(sums, fragment<matrix_a, 16, 16, 16, half, row_major>(),
                 fragment<matrix_b, 16, 16, 16, bfloat16_t, row_major>(), sums);
      })");
  for (const char* advice :
       {"add row_major", "K a multiple of 16", "need one type", "the rest in float"}) {
    EXPECT_TRUE(fails_with(ErrorCode::compile_failed, advice,
                           [&] { program.kernel(Device("emulated:sm_80"), "kernel"); }));
  }
}

}  // namespace
}  // namespace tegula::test
