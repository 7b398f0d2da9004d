// What a product's first kernel asks of memory before it knows its tiles.
#include "ops/gemm/head_start.hpp"

#include <bit>

#include <gtest/gtest.h>

namespace tegula::test {
namespace {

using Runs = kernels::HeadStart::Runs;

// There is no memory at these addresses.
const auto* const first_of_a = std::bit_cast<const half_t*>(uint64_t{1} << 40);
const auto* const first_of_b = std::bit_cast<const half_t*>(uint64_t{2} << 40);

// The runs that lie in B.
Runs runs_in(const ConstMatrix& b, uint32_t blocks, const char* card = "h100") {
  const GemmArgs args = {
      .a = row_major(first_of_a, 8, b.rows).batched(b.batch, 8 * b.rows),
      .b = b,
      .d = row_major<half_t>(nullptr, 8, b.columns).batched(b.batch, 8 * b.columns)};
  const kernels::HeadStart head =
      ops::head_start(ops::normalize(args), plan::describe_architecture(card), blocks, {}, {});
  EXPECT_LE(head.blocks, blocks);
  for (const Runs& runs : head.of_operands) {
    if (runs.start < static_cast<const void*>(first_of_b) || runs.bytes == 0) continue;
    const char* const end = runs.start + uint64_t{runs.stride} * (head.blocks - 1) + runs.bytes;
    const int64_t last = (b.batch - 1) * b.batch_stride + (b.rows - 1) * b.row_stride +
                         (b.columns - 1) * b.column_stride;
    EXPECT_GE(runs.start, b.data);
    EXPECT_LE(static_cast<const void*>(end), static_cast<const half_t*>(b.data) + last + 1);
    EXPECT_EQ((std::bit_cast<uint64_t>(runs.start) | runs.stride | runs.bytes) % 16, 0);
    return runs;
  }
  return {};
}

TEST(HeadStart, StaysWithinItsOperand) {
  for (const uint32_t blocks : {1, 7, 132, 5000}) {
    for (const ConstMatrix& b :
         {col_major(first_of_b, 4096, 6144), col_major(first_of_b + 3, 1001, 77),
          row_major(first_of_b + 1, 300, 50, 64),
          row_major(first_of_b, 33, 17).batched(100, 600)}) {
      EXPECT_GT(runs_in(b, blocks).bytes, 0);
    }
  }
  EXPECT_EQ(runs_in(col_major(first_of_b + 1, 3, 2), 1).bytes, 0);
}

TEST(HeadStart, LeavesAloneAnOperandThatMayHaveAnUnmappedPage) {
  EXPECT_EQ(runs_in(col_major(first_of_b, 4096, 64, 4096 + 2048), 132).bytes, 0);
  EXPECT_EQ(runs_in(col_major(first_of_b, 512, 512).batched(2, 512 * 516), 132).bytes, 0);
  EXPECT_EQ(runs_in(col_major(first_of_b + (1 << 20), 512, 512, -512), 132).bytes, 0);
}

TEST(HeadStart, IsOnlyForTheCardsThatItWasMeasuredOn) {
  for (const char* card : {"a100", "mi300x"})
    EXPECT_EQ(runs_in(col_major(first_of_b, 4096, 6144), 132, card).bytes, 0);
}

}  // namespace
}  // namespace tegula::test
