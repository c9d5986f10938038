#include <gmock/gmock.h>

#include "tests/support/fleet.h"

namespace skud::test {
namespace {

using testing::HasSubstr;

using Metrics = FleetTest;

TEST_F(Metrics, CountWhatHappenedAndFollowTheFleet) {
  const std::string problem = "fma f32:1024 f32:1024 f32:1024";
  const Daemon node =
      Join("skud-emulated", {"--metrics", "127.0.0.1:0"}, {"SKUD_SABOTEURS=off,trap"});
  const std::string address = node.Ask("status")["metrics_address"];
  const auto scrape = [&] {
    return Process({"curl", "-sf", "--noproxy", "*", "http://" + address + "/metrics"}).Wait().out;
  };
  node.Tune(problem);
  for (int i = 0; i < 3; ++i) node.Ask("plan " + problem);
  node.Ctl("plan tril u8:8x8 on_miss=fail");

  const std::string text = scrape();
  for (const std::string line :
       {R"(skud_plans_total{source="tuned"} 1)", R"(skud_plans_total{source="cache"} 3)",
        R"(skud_plans_total{source="fleet"} 0)", "skud_misses_total 2", "skud_tunings_queued 0",
        "skud_tuning_seconds_count 1", R"(skud_rejections_total{reason="wrong"} 1)",
        R"(skud_rejections_total{reason="faulted"} 1)", "skud_worker_restarts_total 2",
        R"(skud_condemned{reason="faulted"} 1)", R"(skud_condemned{reason="hung"} 0)",
        R"(skud_rpc_seconds_count{method="Plan"} 4)", R"(skud_fleet_state{state="up"} 1)",
        R"(skud_fleet_state{state="down"} 0)", "skud_fleet_published_total 1",
        "# TYPE skud_misses_total counter", "# TYPE skud_decisions gauge"}) {
    EXPECT_THAT(text, HasSubstr("\n" + line + "\n"));
  }
  postgres_.Signal(SIGKILL);
  ASSERT_TRUE(Becomes(node, "DOWN"));
  EXPECT_THAT(scrape(), HasSubstr("\nskud_fleet_state{state=\"down\"} 1\n"));

  const Exit second = Process({Sibling("skud"), "--listen", "unix:" + node.folder / "other", "--db",
                               node.folder / "other.db", "--metrics", address})
                          .Wait();
  EXPECT_EQ(second.status, 1);
  EXPECT_THAT(second.err, HasSubstr("cannot serve metrics"));
}

}  // namespace
}  // namespace skud::test
