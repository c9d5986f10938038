#include <gmock/gmock.h>

#include <array>

#include "skud/client.h"
#include "tests/support/daemon.h"
#include "tests/support/results.h"

// skud-with-rank is the daemon with one more folder in its list of kinds: tests/kinds/rank.

namespace skud::test {
namespace {

TEST(NewKind, IsTunedStoredAndLaunched) {
  Daemon daemon("skud-with-rank");
  EXPECT_THAT(daemon.Ctl("ops").out, testing::HasSubstr("rank"));
  const Json tuned = daemon.Tune("--device cpu rank f32:50x300");
  EXPECT_EQ(tuned["source"], "PLAN_SOURCE_TUNED");
  const Json trials = daemon.Ask("explain --device cpu rank f32:50x300")["trials"];
  EXPECT_GE(
      std::ranges::count(trials, "OUTCOME_TIMED", [](const Json& one) { return one["outcome"]; }),
      2);

  daemon.Restart();
  const Client client = Ok(Client::Connect({daemon.address}));
  EXPECT_EQ(Ok(client.LoadForCpu("rank f32:60x290 on_miss=fail")).plan().variant(),
            tuned["variant"].get<std::string>());
  std::array<float, 6> x{3, 1, 2, 5, 5, 4};
  std::array<int32_t, 6> ranks{};
  const LoadedPlan plan = Ok(client.LoadForCpu("rank f32:2x3 on_miss=default"));
  ASSERT_TRUE(plan.Launch(std::array<void*, 2>{x.data(), ranks.data()}, nullptr).ok());
  EXPECT_THAT(ranks, testing::ElementsAre(2, 0, 1, 1, 1, 0));
}

TEST(NewKind, IsUnknownToADaemonThatDoesNotListIt) {
  EXPECT_THAT(Daemon().Ctl("plan rank f32:2x3").err, testing::HasSubstr("unknown op"));
}

}  // namespace
}  // namespace skud::test
