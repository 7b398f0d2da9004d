// The planner against times that cards measured, of products that its constants are not fitted to.
#include <algorithm>

#include <gtest/gtest.h>

#include "tools/timings.hpp"

namespace tegula::test {
namespace {

TEST(RecordedTimings, TheChoiceIsNearTheBestOnUnseenProducts) {
  const std::vector<tools::Sweep> unseen = tools::read_sweeps("bench/timings", "unseen");
  ASSERT_GE(unseen.size(), 100);
  const tools::Score score = tools::score(unseen);
  EXPECT_LT(score.loss, 1.05);
  EXPECT_LT(score.worst_loss, 2);
  EXPECT_LT(score.error, 1.15);
}

TEST(RecordedTimings, TheFitHasNotSeenTheUnseenProducts) {
  const std::vector<tools::Sweep> unseen = tools::read_sweeps("bench/timings", "unseen");
  for (const char* kind : {"brief", "sustained"}) {
    for (const tools::Sweep& fitted : tools::read_sweeps("bench/timings", kind)) {
      EXPECT_EQ(std::ranges::count(unseen, fitted.problem, &tools::Sweep::problem), 0)
          << to_string(fitted.problem);
    }
  }
}

}  // namespace
}  // namespace tegula::test
