// Conformance of wgmma, for every layout of its operands.
#include <array>

#include <fmt/core.h>

#include "hopper_test.hpp"

namespace tegula::test {
namespace {

using arch::Swizzle;

constexpr int image_bytes = 46 * 1024;
constexpr std::array swizzles = {Swizzle::none, Swizzle::bytes32, Swizzle::bytes64,
                                 Swizzle::bytes128};

// As in sm90.cu.
struct Operand {
  int offset;
  int leading_bytes;
  int stride_bytes;
  Swizzle swizzle;
};

// One dimension of a canonical layout in the manual: extents and their strides, fastest first.
int evaluate(int index, const std::vector<int>& extents, const std::vector<int>& strides) {
  int offset = 0;
  for (size_t i = 0; i < extents.size(); ++i) {
    offset += index % extents[i] * strides[i];
    index /= extents[i];
  }
  return offset + index * strides.back();
}

// Writes rows 0 to `extent` of a matrix into the image. Leading and stride offsets are unequal and
// padded, so that a mix-up shows.
template <class T>
Operand place(std::vector<T>& image, int offset, int matrix, int extent, bool mn_major, int bits) {
  constexpr int t = 8;
  const int w = 1 << bits;
  const int atom = 8 * w * t;
  const bool leading_is_far = mn_major && bits > 0;
  const int lbo = leading_is_far ? 3 * atom : atom;
  const int sbo = leading_is_far || bits > 0 ? atom : 3 * atom;
  // A K-major operand starts one step of K into its rows, if they have room for that.
  if (!mn_major && bits >= 2) offset += 32;

  for (int mn = 0; mn < extent; ++mn) {
    for (int k = 0; k < 16; ++k) {
      int element = 0;
      if (!mn_major) {
        element = evaluate(mn, {8}, {w * t, sbo}) + evaluate(k, {t}, {1, bits == 0 ? lbo : t});
      } else if (bits == 0) {
        element = evaluate(mn, {t}, {1, sbo}) + evaluate(k, {8}, {t, lbo});
      } else {
        element = evaluate(mn, {t, w}, {1, t, lbo}) + evaluate(k, {8}, {w * t, sbo});
      }
      image.at(swizzle_address(offset + 2 * element, bits) / 2) = small_integer(matrix, mn, k);
    }
  }
  return {offset, 2 * lbo, 2 * sbo, swizzles[bits]};
}

// Of sum `index`, when each thread's n / 2 follow those of the thread before it.
Coordinate place_of_sum(int index, int n) {
  const int thread = index / (n / 2);
  const int i = index % (n / 2);
  return {thread / 32 * 16 + thread % 32 / 4 + (i % 4 < 2 ? 0 : 8),
          i / 4 * 8 + thread % 4 * 2 + i % 2};
}

class Wgmma : public OnHopper {
 protected:
  template <class T>
  void check(bool transpose_a, bool transpose_b, int n) {
    const std::string entry = fmt::format("warpgroup_mma<{}, {}, {}, {}>",
                                          std::is_same_v<T, half_t> ? "half_t" : "bfloat16_t",
                                          transpose_a, transpose_b, n);
    for (int a_bits = 0; a_bits < 4; ++a_bits) {
      const int b_bits = (a_bits + 1) % 4;
      const int accumulate = a_bits % 2;
      std::vector<T> host_image(image_bytes / 2, T(100));
      const Operand a = place(host_image, 1024, 0, 64, transpose_a, a_bits);
      const Operand b = place(host_image, 10 * 1024, 1, n, transpose_b, b_bits);
      const Buffer image(device(), host_image);
      const Buffer d(device(), generate<float>(64 * n, [](int index) { return index; }));
      run(device(), kernel(entry), {.block = {128}, .shared_bytes = image_bytes}, image.data(),
          image_bytes, a, b, accumulate, d.data());

      const auto expected = generate<float>(64 * n, [&](int index) {
        const auto [row, column] = place_of_sum(index, n);
        return 2.0 * dot_product(row, column, 16) + accumulate * index;
      });
      EXPECT_TRUE(holds(d, expected))
          << entry << " with " << a_bits << " swizzle bits in A and " << b_bits << " in B";
    }
  }
};

TEST_P(Wgmma, BothKMajor) {
  check<half_t>(false, false, 8);
  check<bfloat16_t>(false, false, 256);
}

TEST_P(Wgmma, TransposedA) { check<bfloat16_t>(true, false, 24); }

TEST_P(Wgmma, TransposedB) {
  check<half_t>(false, true, 256);
  check<bfloat16_t>(false, true, 8);
}

TEST_P(Wgmma, BothTransposed) { check<half_t>(true, true, 104); }

TEST_P(Wgmma, Tf32FromRegistersIgnoresTheLowBits) {
  constexpr int n = 24;
  const Buffer a(device(), generate<float>(64 * 8, [](int index) {
                   const int thread = index / 4;
                   const int row = thread / 32 * 16 + thread % 32 / 4 + index % 2 * 8;
                   return small_integer(0, row, thread % 4 + index % 4 / 2 * 4) * (1 + 0x1.8p-12);
                 }));
  const Buffer b(device(), generate<float>(n * 8, [](int index) {
                   return small_integer(1, index / 64 * 8 + index / 4 % 8,
                                        index / 32 % 2 * 4 + index % 4);
                 }));
  const Buffer<float> d(device(), 64 * n);
  run(device(), kernel(fmt::format("warpgroup_mma_from_registers<{}>", n)),
      {.block = {128}, .shared_bytes = n * 32}, a.data(), b.data(), d.data());
  EXPECT_TRUE(holds(d, generate<float>(64 * n, [](int index) {
                      const auto [row, column] = place_of_sum(index, n);
                      return dot_product(row, column, 8);
                    })));
}

TEGULA_TEST_ON(Wgmma, "emulated:sm_90a", "cuda:0");

}  // namespace
}  // namespace tegula::test
