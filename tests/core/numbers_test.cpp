#include <cmath>
#include <limits>

#include <gtest/gtest.h>

#include <tegula/types.hpp>

namespace tegula {
namespace {

template <class T>
float value_of(unsigned bits) {
  T number{};
  number.bits = static_cast<decltype(number.bits)>(bits);
  return number;
}

template <class T>
class SmallFloats : public testing::Test {};

using Formats = testing::Types<half_t, bfloat16_t, float8_e4m3_t, float8_e5m2_t>;
TYPED_TEST_SUITE(SmallFloats, Formats, );

TYPED_TEST(SmallFloats, RoundToNearestAndTiesToEven) {
  for (unsigned bits = 0; std::isfinite(value_of<TypeParam>(bits + 1)); ++bits) {
    const float low = value_of<TypeParam>(bits);
    const float high = value_of<TypeParam>(bits + 1);
    const float tie = low + (high - low) / 2;
    ASSERT_EQ(TypeParam(low).bits, bits);
    ASSERT_EQ(TypeParam(std::nextafter(tie, low)).bits, bits);
    ASSERT_EQ(TypeParam(tie).bits, bits + bits % 2);
    ASSERT_EQ(TypeParam(std::nextafter(tie, high)).bits, bits + 1);
    ASSERT_EQ(float{TypeParam(-high)}, -high);
  }
}

TYPED_TEST(SmallFloats, KeepNaN) { EXPECT_TRUE(std::isnan(TypeParam(std::nanf("")))); }

TEST(SmallFloats, HaveTheStandardEncodings) {
  EXPECT_EQ(half_t(1.0F).bits, 0x3c00);
  EXPECT_EQ(value_of<half_t>(1), std::ldexp(1.0F, -24));
  EXPECT_EQ(bfloat16_t(-2.0F).bits, 0xc000);
  EXPECT_EQ(float8_e4m3_t(1.0F).bits, 0x38);
  EXPECT_EQ(float8_e5m2_t(1.0F).bits, 0x3c);
}

TEST(SmallFloats, SixteenBitsOverflowAndEightSaturate) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  EXPECT_EQ(float{half_t(65519.0F)}, 65504);
  EXPECT_EQ(float{half_t(65520.0F)}, infinity);
  EXPECT_EQ(float{bfloat16_t(-infinity)}, -infinity);
  EXPECT_EQ(float{float8_e4m3_t(465.0F)}, 448);
  EXPECT_EQ(float{float8_e4m3_t(-infinity)}, -448);
  EXPECT_EQ(float{float8_e5m2_t(1e6F)}, 57344);
}

}  // namespace
}  // namespace tegula
