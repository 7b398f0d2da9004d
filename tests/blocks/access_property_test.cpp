#include <bit>
#include <cmath>
#include <string>
#include <type_traits>

#include <gtest/gtest.h>

#include <tegula/access_property.hpp>

#include "blocks/csv.hpp"

namespace tegula {
namespace {

using global = access_property::global;
using normal = access_property::normal;
using persisting = access_property::persisting;
using streaming = access_property::streaming;

constexpr uint64_t word(access_property property) { return static_cast<uint64_t>(property); }

static_assert(word({}) == 0x10F0000000000000 && word(global{}) == word({}));
static_assert(word(streaming{}) == 0x12F0000000000000);
static_assert(word(persisting{}) == 0x14F0000000000000);
static_assert(word(normal{}) == 0x16F0000000000000);
static_assert(sizeof(access_property) == 8 && alignof(access_property) == 8);
static_assert(sizeof(access_property::shared) == 1 && sizeof(global) == 1 && sizeof(normal) == 1 &&
              sizeof(streaming) == 1 && sizeof(persisting) == 1);
static_assert(!std::is_constructible_v<access_property, access_property::shared>);
static_assert(!std::is_constructible_v<access_property, streaming, float, persisting>);
static_assert(!std::is_convertible_v<persisting, int>);

template <class Primary, class Secondary>
access_property property_of(const test::CsvRow& row) {
  if (row.at("kind") == "fraction") return {Primary{}, std::stof(row.at("fraction")), Secondary{}};
  return {std::bit_cast<const void*>(std::stoul(row.at("address"), nullptr, 16)),
          std::stoul(row.at("primary_bytes")), std::stoul(row.at("total_bytes")), Primary{},
          Secondary{}};
}

template <class Secondary>
access_property property_of(const test::CsvRow& row) {
  const std::string& primary = row.at("primary");
  if (primary == "first") return property_of<streaming, Secondary>(row);
  if (primary == "last") return property_of<persisting, Secondary>(row);
  if (primary == "normal") return property_of<normal, Secondary>(row);
  return property_of<global, Secondary>(row);
}

TEST(AccessProperty, MatchesTheHardware) {
  const auto rows = test::read_csv("createpolicy.csv");
  ASSERT_EQ(rows.size(), 736);
  for (const test::CsvRow& row : rows) {
    const access_property property =
        row.at("secondary") == "first" ? property_of<streaming>(row) : property_of<global>(row);
    EXPECT_EQ(word(property), std::stoul(row.at("bits"), nullptr, 16))
        << testing::PrintToString(row);
  }
}

TEST(AccessProperty, ClampsAFraction) {
  EXPECT_EQ(word({normal{}, 2.0F}), word(normal{}));
  EXPECT_EQ(word({persisting{}, INFINITY}), word(persisting{}));
  for (const float none : {0.0F, -1.0F, NAN}) EXPECT_EQ(word({persisting{}, none}), word({}));
}

TEST(AccessProperty, CoversTheLargestRange) {
  EXPECT_EQ(word({nullptr, 0xFFFFFFFF, 0xFFFFFFFF, persisting{}, streaming{}}), 0x1DD00FE000000000);
}

TEST(AccessProperty, FallsBackToTheDefaultForAnImpossibleRange) {
  EXPECT_EQ(word({nullptr, 0xFFFFFFFF, 0xFFFFFFFFF, persisting{}, streaming{}}), word({}));
  EXPECT_EQ(word({nullptr, 0xFFFFFFFFF, 0xFFFFFFFF, persisting{}, streaming{}}), word({}));
  EXPECT_EQ(word({nullptr, 0, 0, persisting{}, streaming{}}), word({}));
}

}  // namespace
}  // namespace tegula
