// How much scratch memory a product takes, where it comes from, and what happens without it.
#include <gmock/gmock.h>

#include "ops/gemm/prepared.hpp"
#include "support/devices.hpp"
#include "support/gemm_data.hpp"
#include "support/runtime_fixtures.hpp"

namespace tegula::test {
namespace {

using enum DataType;

constexpr size_t mib = size_t{1} << 20;
constexpr Placement odd_rows = {.pitch_multiple = 1, .offset = 1};
constexpr Placement odd_columns = {.column_major = true, .pitch_multiple = 1, .offset = 1};

TEST(WorkspaceSize, StaysWithin256MiBAndKeepsTheFastKernel) {
  bfloat16_t* const none = nullptr;
  const auto product = [&](int64_t batch, int64_t m, int64_t n, int64_t k) -> GemmArgs {
    return {.a = row_major(none, m, k).batched(batch, m * k),
            .b = col_major(none, k, n).batched(batch, k * n),
            .d = row_major(none, m, n).batched(batch, m * n),
            .options = {.device = Device("emulated:sm_90a")}};
  };
  for (const GemmArgs& args : {product(1, 200000, 768, 50257), product(1, 768, 200000, 50257),
                               product(1, 30001, 30001, 30001), product(5000, 511, 511, 511)}) {
    EXPECT_LE(workspace_size(args), 256 * mib);
    EXPECT_THAT(describe(args), testing::AllOf(testing::HasSubstr("kernel:    hopper"),
                                               testing::HasSubstr("pieces of")));
  }
  // No piece is small enough, so it is read in place.
  EXPECT_LE(workspace_size(product(1, 256, 256, 20'000'001)), 64 * mib);
}

class Workspace : public OnDevice {};

TEGULA_TEST_ON(Workspace, "emulated:sm_80", "emulated:sm_90a", "cuda:0");

TEST_P(Workspace, EveryFeatureRunsInPieces) {
  std::vector<GemmCase> cases = {
      {.m = 300, .n = 270, .k = 131, .a = odd_rows, .b = odd_columns, .in_place = true, .beta = 2},
      {.m = 300, .n = 270, .k = 131, .a = odd_columns, .b = odd_rows, .d = odd_columns},
      {.m = 20,
       .n = 30,
       .k = 131,
       .batch = 17,
       .a = odd_rows,
       .b = odd_columns,
       .epilogue = "acc per_row + per_tensor *"},
      {.m = 130,
       .n = 30,
       .k = 131,
       .batch = 5,
       .a = odd_rows,
       .b = {.pitch_multiple = 1, .offset = 1, .broadcast = true}},
      {.m = 260,
       .n = 264,
       .k = 67,
       .a = odd_rows,
       .b = odd_columns,
       .gate = odd_columns,
       .epilogue = "gate_acc per_column:bf16 + save acc per_row + * matrix:f16 +"},
      {.m = 300,
       .n = 270,
       .k = 259,
       .input = e4m3,
       .a = odd_rows,
       .b = odd_rows,
       .scale_a = Scales{Scales::each, true},
       .scale_b = Scales{Scales::blocks, true}},
      {.m = 400,
       .n = 140,
       .k = 60,
       .a = odd_rows,
       .b = odd_columns,
       .axis = Groups::Axis::m,
       .offsets = {100, 100, 300, 390}},
      {.m = 270,
       .n = 140,
       .k = 70,
       .a = odd_rows,
       .b = odd_columns,
       .axis = Groups::Axis::k,
       .offsets = {9, 70}}};
  const plan::DeviceDescription& card = device().backend().description();
  std::vector<GemmCase> cut;
  for (GemmCase& x : cases) {
    plan::Problem problem = ops::problem_of(args_of(x));
    problem.limits.repack_bytes = x.repack_bytes = 125'000;
    // The best that repacks, and the best that streams too.
    const std::vector<plan::Candidate> ranked = plan::rank(problem, card);
    const size_t before = cut.size();
    for (const int least_stream : {1, 2}) {
      const auto found = std::ranges::find_if(ranked, [&](const plan::Candidate& candidate) {
        return candidate.config.repack && candidate.config.stream >= least_stream;
      });
      if (found == ranked.end()) continue;
      x.config = to_string(found->config);
      cut.push_back(x);
    }
    EXPECT_GT(cut.size(), before) << to_string(x);
    EXPECT_GT(plan::piece_count(plan::repacked_piece(problem, false), problem), 1) << to_string(x);
  }
  expect_right(device(), cut);
}

const GemmCase needs_one = {.m = 40, .n = 72, .k = 8001, .a = odd_rows};

TEST_P(Workspace, ComesFromTheCallersAllocatorAndGoesBack) {
  const GemmData data(device(), needs_one);
  GemmArgs args = data.args();
  const Buffer<std::byte> memory(device(), workspace_size(args));
  int lent = 0;
  int returned = 0;
  args.allocator = [&](size_t bytes) {
    EXPECT_EQ(bytes, memory.size());
    ++lent;
    return std::shared_ptr<void>(memory.data(), [&](void*) { ++returned; });
  };
  gemm(args);
  EXPECT_EQ(data.verdict(), "");
  EXPECT_EQ(lent, 1);
  EXPECT_EQ(returned, 1);
}

TEST_P(Workspace, WithoutOneTheProductReadsInPlace) {
  const GemmData data(device(), needs_one);
  GemmArgs args = data.args();
  ASSERT_GT(workspace_size(args), 0);
  args.allocator = [](size_t) { return nullptr; };
  gemm(args);
  EXPECT_EQ(data.verdict(), "");

  // Another kernel would give other bits.
  if (!device().backend().description().has_wgmma()) return;
  args.options.batch_invariant = true;
  EXPECT_TRUE(fails_with(ErrorCode::out_of_memory, "allocator", [&] { gemm(args); }));
}

}  // namespace
}  // namespace tegula::test
