#include "runtime/tensor_map_rules.hpp"

#include <algorithm>
#include <bit>
#include <iterator>
#include <sstream>

#include <gtest/gtest.h>

#include <tegula/error.hpp>
#include <tegula/tensor_map.hpp>

#include "blocks/csv.hpp"

namespace tegula {
namespace {

using Args = TensorMapArgs;

// Returns how many numbers the cell holds.
template <class T, size_t N>
int read_list(const std::string& cell, std::array<T, N>& list) {
  std::istringstream numbers(cell);
  return std::copy(std::istream_iterator<T>(numbers), {}, list.begin()) - list.begin();
}

Args args_of(const test::CsvRow& row) {
  Args args{.type = Args::Type{std::stoi(row.at("dtype"))},
            .address = std::bit_cast<const void*>(0x10000 + std::stoul(row.at("address_offset"))),
            .interleave = Args::Interleave{std::stoi(row.at("interleave"))},
            .swizzle = Args::Swizzle{std::stoi(row.at("swizzle"))},
            .l2_promotion = Args::L2Promotion{std::stoi(row.at("l2_promotion"))},
            .oob_fill = Args::OobFill{std::stoi(row.at("oob_fill"))}};
  args.rank = read_list(row.at("dims"), args.dims);
  read_list(row.at("strides"), args.strides);
  read_list(row.at("box"), args.box);
  read_list(row.at("element_strides"), args.element_strides);
  return args;
}

TEST(TensorMapRules, AgreeWithTheDriverAndCorrectWhatItRefuses) {
  const auto rows = test::read_csv("driver_verdicts.csv");
  ASSERT_EQ(rows.size(), 4000);
  for (const test::CsvRow& row : rows) {
    const Args args = args_of(row);
    const TensorMapVerdict verdict = check(args);
    EXPECT_EQ(verdict.accepted(), row.at("result") == "0") << testing::PrintToString(row);
    EXPECT_EQ(verdict.accepted(), verdict.corrected == args) << testing::PrintToString(row);
    EXPECT_TRUE(check(verdict.corrected).accepted()) << testing::PrintToString(row);
  }
}

TEST(TensorMapRules, ExplainStridesThatCountElements) {
  const Args args{.type = Args::Type::u16,
                  .rank = 2,
                  .dims = {16, 128},
                  .strides = {1, 16},
                  .box = {16, 128},
                  .element_strides = {1, 16}};
  EXPECT_EQ(check(args).corrected.strides[0], 32);
  EXPECT_EQ(check(args).corrected.element_strides[1], 1);
  try {
    runtime::require_valid(args);
    FAIL() << "accepted";
  } catch (const Error& error) {
    EXPECT_STREQ(error.what(),
                 "tensor map: strides[0] is 1 byte; TMA needs a multiple of 16.\n"
                 "  Strides are in bytes and leave out the innermost dimension: for 16 x 128 of "
                 "u16, pass {32}.\n"
                 "tensor map: element_strides[1] is 16; TMA needs 1 to 8.\n"
                 "  It is a step that skips elements, not the layout of the box: pass 1 to copy "
                 "all.");
  }
}

TEST(TensorMapRules, OnlyWarnOfAnInterleaveWithoutItsSwizzle) {
  const TensorMapVerdict verdict = check({.rank = 3,
                                          .dims = {32, 4, 4},
                                          .strides = {32, 128},
                                          .box = {32, 2, 2},
                                          .interleave = Args::Interleave::bytes32});
  EXPECT_TRUE(verdict.accepted());
  EXPECT_EQ(verdict.warnings.size(), 1);
}

TEST(TensorMapRules, CorrectArgumentsThatMakeNoSense) {
  for (const Args& args : {Args{}, Args{.rank = -3}, Args{.rank = 9}, Args{.type = Args::Type{13}},
                           Args{.rank = 1, .swizzle = Args::Swizzle{-1}}}) {
    const TensorMapVerdict verdict = check(args);
    EXPECT_FALSE(verdict.accepted());
    EXPECT_TRUE(check(verdict.corrected).accepted());
  }
}

}  // namespace
}  // namespace tegula
