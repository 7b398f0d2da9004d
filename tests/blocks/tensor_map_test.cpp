#include "runtime/tensor_map_rules.hpp"

#include <algorithm>
#include <bit>
#include <iterator>
#include <numeric>
#include <sstream>

#include <gtest/gtest.h>

#include <tegula/error.hpp>
#include <tegula/program.hpp>
#include <tegula/tensor_map.hpp>

#include "blocks/csv.hpp"
#include "support/devices.hpp"
#include "support/runtime_fixtures.hpp"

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

TEST(TensorMap, TurnsElementsIntoBytesAndReversesTheLists) {
  alignas(16) const uint16_t data[1] = {};
  const TensorMap map({data, {128, 16}}, {64, 16}, {.swizzle = Args::Swizzle::bytes32});
  EXPECT_EQ(map.args(), (Args{.type = Args::Type::u16,
                              .rank = 2,
                              .address = data,
                              .dims = {16, 128},
                              .strides = {32},
                              .box = {16, 64},
                              .swizzle = Args::Swizzle::bytes32}));
  EXPECT_EQ(map.box_bytes(), 2048);

  const float* const none = nullptr;
  EXPECT_EQ(TensorMap(col_major(none, 10, 7, 12).batched(3, 100).transposed(), {4, 8}).args(),
            (Args{.type = Args::Type::f32,
                  .rank = 3,
                  .dims = {10, 7, 3},
                  .strides = {48, 400},
                  .box = {8, 4, 1}}));
  EXPECT_EQ(TensorMap(row_major(none, 1, 5), {4}).args().strides[0], 0);
}

TEST(TensorMap, RefusesWhatTmaCannotDescribe) {
  const float* const none = nullptr;
  const auto refuses = [&](std::string_view text, const std::vector<int64_t>& extents,
                           const std::vector<int64_t>& strides, const std::vector<int64_t>& box) {
    return test::fails_with(ErrorCode::invalid_argument, text, [&] {
      TensorMap({none, extents, strides}, box);
    });
  };
  EXPECT_TRUE(refuses("0 extents", {}, {}, {4}));
  EXPECT_TRUE(refuses("6 extents", {1, 1, 1, 1, 1, 4}, {}, {4}));
  EXPECT_TRUE(refuses("2 extents and 1 strides", {8, 8}, {8}, {4}));
  EXPECT_TRUE(refuses("negative", {8, 8}, {-8, 1}, {4}));
  EXPECT_TRUE(refuses("transposed()", {8, 8}, {1, 8}, {4}));
  EXPECT_TRUE(refuses("the box has 3", {8, 8}, {}, {1, 1, 4}));
  EXPECT_TRUE(refuses("strides[0] is 28 bytes", {8, 7}, {}, {4}));
  // Neither wraps around to a legal value.
  EXPECT_TRUE(refuses("less than 2^40", {8, 8}, {int64_t{1} << 62, 1}, {4}));
  EXPECT_TRUE(refuses("box[0]", {8, 8}, {}, {(int64_t{1} << 32) + 4}));
}

class TensorMaps : public test::OnDevice {};

TEST_P(TensorMaps, MoveABoxOfRankFourAndClipIt) {
  const Program program(R"(
      #include <tegula/access_property.hpp>
      #include <tegula/device/arch/arch.hpp>
      using namespace tegula;
      __global__ void move(const __grid_constant__ EncodedTensorMap from,
                           const __grid_constant__ EncodedTensorMap to, int bytes) {
        const auto policy = uint64_t(access_property());
        const auto box = arch::shared_memory(), barrier = box + bytes;
        arch::init_barrier(barrier, 1);
        arch::fence_barrier_init();
        arch::arrive_expecting(barrier, bytes);
        arch::tma_load(box, from, arch::Origin<4>{4, 2, 1, 1}, barrier, policy);
        arch::wait_barrier(barrier, 0);
        arch::tma_store(to, arch::Origin<4>{}, box, policy);
        arch::commit_tma_stores();
        arch::wait_for_tma_stores<0>();
      })");
  std::vector<int> values(size_t{2} * 3 * 3 * 8);
  std::iota(values.begin(), values.end(), 0);
  const Buffer from(device(), values);
  const Buffer to(device(), std::vector(16, -1));
  const TensorMap source({from.data(), {2, 3, 3, 8}}, {2, 2, 4});
  const TensorMap target({to.data(), {1, 2, 2, 4}}, {2, 2, 4});
  program.kernel(device(), "move")
      .launch({.shared_bytes = 128}, source.encode(device()), target.encode(device()),
              source.box_bytes());
  EXPECT_EQ(to.read(),
            (std::vector{116, 117, 118, 119, 0, 0, 0, 0, 140, 141, 142, 143, 0, 0, 0, 0}));
}

TEGULA_TEST_ON(TensorMaps, "emulated:sm_90a", "cuda:0");

TEST(TensorMapOnBlackwell, ASmallTensorLosesItsFetchWindowUnderFaultyDrivers) {
  const auto second_word = [](uint64_t rows, int driver) {
    EncodedTensorMap map = {{~0UL, ~0UL}};
    runtime::mend_for_blackwell(
        map, {.type = TensorMapArgs::Type::f16, .rank = 2, .dims = {64, rows}, .strides = {1024}},
        driver);
    return map.opaque[1];
  };
  EXPECT_EQ(second_word(128, 13010), ~(1UL << 21));
  EXPECT_EQ(second_word(129, 13010), ~0UL);
  EXPECT_EQ(second_word(128, 13020), ~0UL);
}

}  // namespace
}  // namespace tegula
