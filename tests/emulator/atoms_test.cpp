// Conformance: on the emulator and on the card, each atom multiplies by the PTX manual's tables.
#include <bit>
#include <cmath>

#include "kernel_test.hpp"

namespace tegula::test {
namespace {

constexpr int side = 32;
constexpr int places_per_matrix = 512;

// The manual's tables, by the group of four lanes, the lane within it and the element.
using Table = Coordinate (*)(int group, int member, int i);

Coordinate a_16_bits(int group, int member, int i) {
  return {group + (i < 2 || (i >= 4 && i < 6) ? 0 : 8), member * 2 + (i & 1) + (i < 4 ? 0 : 8)};
}

Coordinate b_16_bits(int group, int member, int i) {
  return {member * 2 + (i & 1) + (i < 2 ? 0 : 8), group};
}

Coordinate a_8_bits(int group, int member, int i) {
  return {group + (i < 4 || (i >= 8 && i < 12) ? 0 : 8), member * 4 + (i & 3) + (i < 8 ? 0 : 16)};
}

Coordinate b_8_bits(int group, int member, int i) {
  return {member * 4 + (i & 3) + (i < 4 ? 0 : 16), group};
}

Coordinate a_wide(int group, int member, int i) {
  return {group + (i == 0 || i == 2 ? 0 : 8), member + (i < 2 ? 0 : 4)};
}

Coordinate b_wide(int group, int member, int i) { return {member + (i == 0 ? 0 : 4), group}; }

Coordinate sums(int group, int member, int i) {
  return {group + (i < 2 ? 0 : 8), member * 2 + (i & 1)};
}

struct Atom {
  const char* name;
  int m;
  int k;
  Table a = nullptr;  // none where the manual has no such instruction
  Table b = nullptr;
  double a_offset = 0;
};

// In the order of kernels/atoms.cu.
const std::vector<Atom> atoms = {{"f16", 16, 16, a_16_bits, b_16_bits},
                                 {"bf16", 16, 16, a_16_bits, b_16_bits},
                                 {"tf32", 16, 8, a_wide, b_wide, 0x1p-7},
                                 {"f64", 16, 8, a_wide, b_wide, 0x1p-40},
                                 {"f64 m8n8k4", 8, 4, a_wide, b_wide, 0x1p-40},
                                 {"s8", 16, 32, a_8_bits, b_8_bits, -120},
                                 {"u8 by s8", 16, 32, a_8_bits, b_8_bits, 247},
                                 {"e4m3", 16, 32, a_8_bits, b_8_bits},
                                 {"e5m2 by e4m3", 16, 32, a_8_bits, b_8_bits},
                                 {"f16 of 8 rows", 8, 16},
                                 {"s8 of half the depth", 16, 16, a_8_bits, b_8_bits},
                                 {"e5m2 of a quarter", 8, 16},
                                 {"shuffled f32", 16, 4, nullptr, nullptr, 0x1p-14},
                                 {"f32", 16, 4, nullptr, nullptr, 0x1p-14},
                                 {"f64 by FMA", 16, 1, nullptr, nullptr, 0x1p-40}};

constexpr int tf32_atom = 2;
constexpr int s8_atom = 5;

using Element = std::function<double(int row, int column)>;

class Atoms : public OnDevice {
 protected:
  std::vector<double> multiply(int which, const Element& a, const Element& b, const Element& c) {
    const auto matrix = [&](const Element& at) {
      return Buffer(device(),
                    generate<double>(side * side, [&](int i) { return at(i / side, i % side); }));
    };
    const Buffer<double> matrices[] = {matrix(a), matrix(b), matrix(c)};
    const Buffer<Coordinate> places(device(), size_t{3} * places_per_matrix);
    run(device(), kernel_in("atoms.cu", "atoms"), {.block = {32}}, which,
        std::array<void*, 4>{matrices[0].data(), matrices[1].data(), matrices[2].data(),
                             places.data()});
    places_ = places.read();
    return matrices[2].read();
  }

  void expect_places(int matrix, int elements, Table table) const {
    for (int i = 0; table != nullptr && i < elements; ++i) {
      const Coordinate actual = places_[matrix * places_per_matrix + i];
      const Coordinate expected = table(i % 32 / 4, i % 4, i / 32);
      ASSERT_EQ(std::pair(actual.row, actual.column), std::pair(expected.row, expected.column))
          << "matrix " << matrix << ", lane " << i % 32 << ", element " << i / 32;
    }
  }

 private:
  std::vector<Coordinate> places_;
};

Element everywhere(double value) {
  return [=](int, int) { return value; };
}

TEST_P(Atoms, MultiplyByTheManualsTables) {
  for (int which = 0; const Atom& atom : atoms) {
    SCOPED_TRACE(atom.name);
    const auto a = [&](int row, int i) { return small_integer(0, row, i) + atom.a_offset; };
    const auto b = [](int i, int column) { return small_integer(1, column, i); };
    const auto c = [](int row, int column) { return small_integer(2, row, column); };
    const auto expected = generate<double>(side * side, [&](int index) {
      const int row = index / side;
      const int column = index % side;
      double sum = c(row, column);
      for (int i = 0; row < atom.m && column < 8 && i < atom.k; ++i)
        sum += a(row, i) * b(i, column);
      return sum;
    });
    EXPECT_TRUE(same_values(multiply(which++, a, b, c), expected));
    expect_places(0, atom.m * atom.k, atom.a);
    expect_places(1, atom.k * 8, atom.b);
    expect_places(2, atom.m * 8, sums);
  }
}

TEST_P(Atoms, Tf32IgnoresTheLowBits) {
  const double almost_next = 1 + 0x1p-10 - 0x1p-23;
  EXPECT_EQ(multiply(tf32_atom, everywhere(almost_next), everywhere(1), everywhere(0))[0], 8);
}

TEST_P(Atoms, IntegerSumsWrapAround) {
  EXPECT_EQ(multiply(s8_atom, everywhere(1), everywhere(1), everywhere(0x1p31 - 1))[0],
            31 - 0x1p31);
}

TEST_P(Atoms, RoundingToTf32) {
  const float infinity = INFINITY;
  const Buffer values(
      device(), std::vector{1 + 0x1p-11F, -1 - 0x1p-11F, 1 + 0x1.fp-12F, 0x1.fffffep127F, -infinity,
                            std::bit_cast<float>(0x7f800001U), std::bit_cast<float>(0xffffffffU)});
  run(device(), kernel_in("atoms.cu", "round_each"), {.block = {7}}, values.data());
  const std::vector<float> rounded = values.read();
  EXPECT_EQ(std::vector(rounded.begin(), rounded.begin() + 5),
            (std::vector{1 + 0x1p-10F, -1 - 0x1p-10F, 1.0F, infinity, -infinity}));
  EXPECT_TRUE(std::isnan(rounded[5]) && std::isnan(rounded[6]));
}

TEGULA_TEST_ON(Atoms, "emulated:sm_80", "emulated:sm_90a", "cuda:0");

}  // namespace
}  // namespace tegula::test
