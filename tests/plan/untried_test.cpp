// Code that has never run on a card is no default there until `tegula verify` has passed.
#include <gmock/gmock.h>

#include "base/files.hpp"
#include "plan/planner.hpp"
#include "runtime/verification.hpp"
#include "support/runtime_fixtures.hpp"

namespace tegula::plan {
namespace {

using testing::HasSubstr;
using testing::Not;

const Problem fp8 = {
    .m = 4096, .n = 4096, .k = 4096, .a_format = {DataType::e4m3}, .b_format = {DataType::e4m3}};

class Untried : public test::WithEmptyCache {
 protected:
  DeviceDescription card(const char* name) const {
    return runtime::with_verification(describe_architecture(name), folder);
  }

  void pass(const char* name, const runtime::FamilyNames& families) const {
    runtime::store_verified_families(folder, describe_architecture(name).model, families);
  }

  // Every configuration that the planner ranks, the best first.
  std::string ranked_for(const char* name, const Problem& problem = fp8) const {
    std::string lines;
    for (const Candidate& candidate : rank(problem, card(name)))
      lines += to_string(candidate.config) + '\n';
    return lines;
  }

  std::string explained_for(const char* name) const {
    return explain(rank(fp8, card(name)).front().config, fp8, card(name));
  }
};

TEST_F(Untried, IsLeftOutUntilItsFamilyHasPassedOnThatCard) {
  pass("b200", {"portable", "thin"});
  pass("h100", {"blackwell"});
  EXPECT_THAT(ranked_for("b200"), Not(HasSubstr("blackwell")));
  EXPECT_THAT(explained_for("b200"), HasSubstr("the blackwell kernel is left out until"));
  pass("b200", {"blackwell"});
  EXPECT_THAT(ranked_for("b200"), testing::StartsWith("blackwell"));
  EXPECT_THAT(explained_for("b200"), Not(HasSubstr("note:")));
  EXPECT_THAT(explained_for("h100"), Not(HasSubstr("note:")));
}

TEST_F(Untried, TheBlockScaledInstructionWaitsToo) {
  EXPECT_THAT(ranked_for("rtx5090"), Not(HasSubstr("block_scaled")));
  EXPECT_THAT(explained_for("rtx5090"), HasSubstr("block-scaled FP8 instruction is left out"));
  pass("rtx5090", {"portable"});
  EXPECT_THAT(explained_for("rtx5090"), HasSubstr(" block_scaled"));
  EXPECT_THAT(ranked_for("rtx5090", {.m = 512, .n = 512, .k = 512}),
              Not(HasSubstr("block_scaled")));
}

TEST_F(Untried, PassingChangesNoBatchInvariantPlan) {
  Problem invariant = fp8;
  invariant.fixed_split = 1;
  for (const char* name : {"b200", "rtx5090"}) {
    const std::string before = ranked_for(name, invariant);
    pass(name, {"blackwell", "portable"});
    EXPECT_EQ(ranked_for(name, invariant), before);
  }
}

TEST_F(Untried, RunsIfAConfigurationNamesIt) {
  const Config config = parse_config("blackwell tile=128x256x128 stages=4").value();
  EXPECT_EQ(why_not(config, fp8, card("b200")), "");
  EXPECT_THAT(explain(config, fp8, card("b200")), HasSubstr("runs because it is named"));
  EXPECT_THAT(why_not(config, fp8, card("h100")), HasSubstr("needs sm_100a"));
}

TEST_F(Untried, ARecordOfOtherKernelsOrADamagedOneCountsForNothing) {
  pass("b200", {"blackwell"});
  const std::filesystem::path file = runtime::verification_file(folder, "NVIDIA B200");
  const std::string record = read_file(file, 4096);
  const auto changed_after = [&](std::string_view key) {
    return std::string(record).insert(record.find(key) + key.size(), "0");
  };
  for (const std::string& text : {changed_after(R"("kernels": ")"), changed_after(R"("tegula": ")"),
                                  record.substr(0, 40), std::string("[]")}) {
    write_file_atomically(file, text);
    EXPECT_FALSE(card("b200").allows_untried_code) << text;
  }
  write_file_atomically(file, record);
  EXPECT_TRUE(card("b200").allows_untried_code);
}

TEST(BlackwellRules, NameWhatAConfigurationBreaks) {
  DeviceDescription device = describe_architecture("sm_100");
  const auto rule = [&](const char* text, const Problem& problem) {
    return why_not(parse_config(text).value(), problem, device);
  };
  const Problem plain = {.m = 512, .n = 512, .k = 512, .b = {.order = Order::mn_major}};
  EXPECT_THAT(rule("blackwell tile=64x128x64 stages=4", plain), HasSubstr("128 rows"));
  EXPECT_THAT(rule("blackwell tile=128x288x64 stages=2", plain), HasSubstr("up to 256"));
  EXPECT_THAT(rule("blackwell tile=128x256x64 stages=5", plain), HasSubstr("shared memory"));
  EXPECT_THAT(rule("blackwell tile=128x64x64 stages=4 cluster=1x2x1", plain), HasSubstr("2x1x1"));
  EXPECT_THAT(rule("blackwell tile=128x64x64 stages=4 cluster=2x1x1", plain),
              HasSubstr("row-major B"));

  Problem integers = fp8;
  integers.a_format = integers.b_format = {DataType::i8};
  EXPECT_EQ(rule("blackwell tile=128x128x128 stages=4", integers), "");
  device.arch = nvidia_target(103);
  EXPECT_THAT(rule("blackwell tile=128x128x128 stages=4", integers), HasSubstr("only sm_100a"));
  EXPECT_EQ(rule("blackwell tile=128x128x128 stages=4", fp8), "");
}

}  // namespace
}  // namespace tegula::plan
