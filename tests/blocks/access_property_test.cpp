#include <bit>
#include <cmath>
#include <optional>
#include <string>
#include <type_traits>

#include <gtest/gtest.h>

#include <tegula/access_property.hpp>
#include <tegula/program.hpp>

#include "blocks/csv.hpp"
#include "runtime/backend.hpp"
#include "support/devices.hpp"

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
static_assert(alignof(access_property::shared) == 1 && alignof(global) == 1 &&
              alignof(normal) == 1 && alignof(streaming) == 1 && alignof(persisting) == 1);
static_assert(sizeof(annotated_ptr<int, streaming>) == 8 && sizeof(annotated_ptr<int>) == 16);
static_assert(std::is_convertible_v<annotated_ptr<int, streaming>, annotated_ptr<const int>>);
static_assert(!std::is_convertible_v<annotated_ptr<const int>, annotated_ptr<int>>);
static_assert(access_property(persisting{}, 0.5F).persists() &&
              !access_property(normal{}).persists());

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

class CachePolicies : public test::OnDevice {
 protected:
  const Program program = Program::from_file("tests/blocks/kernels/annotated.cu");
};

TEST_P(CachePolicies, AreTheSameWordsInAKernel) {
  const Buffer<uint64_t> words(device(), 2);
  const auto* const start = std::bit_cast<const void*>(0x7f1234567000UL);
  program.kernel(device(), "make_words").launch({}, start, 0.3F, words.data());
  EXPECT_EQ(words.read(),
            (std::vector{word({persisting{}, 0.3F, streaming{}}),
                         word({start, 1 << 20, 3 << 20, persisting{}, streaming{}})}));
}

TEST_P(CachePolicies, ChangeNoResult) {
  const Buffer table(device(), std::vector<std::array<int, 2>>{{1, 10}, {2, 20}, {3, 30}});
  const Buffer indices(device(), std::vector{2, 0, 1, 2});
  const Buffer<int> out(device(), 4);
  const L2Reservation reservation(device(), 1 << 20);
  program.kernel(device(), "look_up")
      .launch({.block = {4}}, annotated_ptr(table.data(), access_property(persisting{})), 3,
              annotated_ptr(indices.data(), streaming{}), annotated_ptr(out.data(), streaming{}));
  EXPECT_EQ(out.read(), (std::vector{30, 10, 20, 30}));
}

TEST_P(CachePolicies, ReserveWhatThereIsAndGiveItBackInAnyOrder) {
  const size_t most = L2Reservation(device(), SIZE_MAX).bytes();
  EXPECT_LT(most, device().backend().description().l2_bytes);
  EXPECT_EQ(most == 0, device().backend().uses_host_memory());
  std::optional<L2Reservation> first(std::in_place, device(), most / 4);
  const L2Reservation second(device(), SIZE_MAX);
  EXPECT_EQ(first->bytes() + second.bytes(), most);
  first.reset();
  EXPECT_EQ(L2Reservation(device(), SIZE_MAX).bytes(), most / 4);
}

TEGULA_TEST_ON(CachePolicies, "emulated:sm_80", "cuda:0");

}  // namespace
}  // namespace tegula
