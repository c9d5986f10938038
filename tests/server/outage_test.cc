#include <gmock/gmock.h>

#include <future>

#include "absl/strings/str_cat.h"
#include "skud/client.h"
#include "tests/support/fleet.h"
#include "tests/support/results.h"

// PostgreSQL dead, hanging, stuck on a lock, or replaced.

namespace skud::test {
namespace {

using testing::HasSubstr;

using Outages = FleetTest;

const std::string kBefore = "flip u8:64 dims=0 --device cpu";
const std::string kDuring = "fma f32:1024 f32:1024 f32:1024";

TEST_F(Outages, AKilledPostgresLosesNothingAndNodesConvergeAfterwards) {
  const Daemon one = Join("skud-emulated");
  Daemon other = Join("skud-emulated", {}, {"SKUD_EMULATED_PDL_NS=2500"});
  const Json acknowledged = one.Tune(kBefore);
  postgres_.Signal(SIGKILL);

  EXPECT_EQ(Served(one, kBefore), acknowledged["variant"]);
  const Client clients[] = {Ok(Client::Connect({one.address})),
                            Ok(Client::Connect({other.address}))};
  const auto plan_of = [&](int i) {
    return Ok(clients[i].GetPlan(kDuring, {.on_miss = OnMiss::kWait}));
  };
  const std::string held[] = {plan_of(0).variant(), plan_of(1).variant()};
  ASSERT_NE(held[0], held[1]);
  EXPECT_THAT(one.Ctl("status").out, HasSubstr("the fleet is down"));
  EXPECT_EQ(one.Ctl("list --fleet").status, 1);
  other.Tune("tril u8:8x8 --device cpu");
  other.Restart(SIGKILL);  // What it owes the fleet is on its disk.

  postgres_.Start();
  for (const Daemon* node : std::initializer_list<const Daemon*>{&one, &other}) {
    ASSERT_TRUE(Becomes(*node, "UP"));
    ASSERT_TRUE(Eventually([&] {
      return Count("skud_decisions") == "3" && Served(one, kDuring) == Served(other, kDuring) &&
             FleetOf(*node)["unshared"] == "0";
    }));
  }
  EXPECT_EQ(Served(other, kBefore), acknowledged["variant"]);
  EXPECT_EQ(Winners(one.Ask("list --fleet")), Winners(other.Ask("list")));
  for (const int i : {0, 1}) EXPECT_EQ(plan_of(i).variant(), held[i]);
}

TEST_F(Outages, APostgresKilledMidWorkloadStallsNoRequest) {
  const Daemon nodes[] = {Join("skud", {"--lease", "2"}), Join("skud", {"--lease", "2"})};
  std::string problems;
  for (int i = 0; i < 24; ++i)
    problems += absl::StrCat(i < 12 ? "tril" : "triu", " f32:64x", 2 << i % 12, "\n");
  const std::string tune = "tune --timeout 120 -f " + nodes[0].folder.Write("w.txt", problems);
  ASSERT_TRUE(Becomes(nodes[0], "UP"));
  auto first = std::async(std::launch::async, [&] { return nodes[0].Ask(tune); });
  auto second = std::async(std::launch::async, [&] { return nodes[1].Ask(tune); });
  ASSERT_TRUE(Eventually([&] { return Count("skud_decisions") != "0"; }));
  postgres_.Signal(SIGKILL);
  for (const Json& answer : {first.get(), second.get()}) {
    for (const Json& plan : answer["plans"]) EXPECT_NE(plan["source"], "PLAN_SOURCE_DEFAULT");
  }

  postgres_.Start();
  ASSERT_TRUE(Becomes(nodes[0], "UP"));
  EXPECT_TRUE(Eventually([&] {
    const auto shared = Winners(nodes[0].Ask("list --fleet"));
    return shared.size() == 24 && Winners(nodes[0].Ask("list")) == shared &&
           Winners(nodes[1].Ask("list")) == shared;
  }));
}

TEST_F(Outages, AHangingPostgresDelaysNoHitAndNoMissPastItsDeadline) {
  Daemon node = Join("skud", {"--fleet-timeout", "600"});
  node.Tune(kBefore);
  postgres_.Signal(SIGSTOP);
  // The link now waits ten minutes for an answer, and no one else may.
  EXPECT_EQ(node.Ask("plan tril u8:8x8 --timeout 20")["source"], "PLAN_SOURCE_DEFAULT");
  // By now that key's tuning waits for the link.
  EXPECT_EQ(node.Ask("plan tril u8:64x64 --timeout 20")["source"], "PLAN_SOURCE_DEFAULT");
  EXPECT_EQ(node.Ask("plan " + kBefore + " --timeout 5")["source"], "PLAN_SOURCE_CACHE");
  EXPECT_THAT(node.Ctl("plan triu u8:8x8 on_miss=fail --timeout 2").err, HasSubstr("not tuned"));
  EXPECT_EQ(FleetOf(node)["state"], "FLEET_STATE_UP");
}

TEST_F(Outages, MissesAreTunedLocallyWhileItHangsAndPublishedWhenItAnswers) {
  Daemon node = Join("skud", {"--fleet-timeout", "0.5", "--lease", "2"});
  ASSERT_TRUE(Becomes(node, "UP"));
  postgres_.Signal(SIGSTOP);
  EXPECT_EQ(node.Tune(kBefore + " --timeout 20")["source"], "PLAN_SOURCE_TUNED");
  ASSERT_TRUE(Becomes(node, "DOWN"));
  EXPECT_EQ(node.Stop().status, 0);
  node.Start();
  EXPECT_EQ(node.Tune("tril u8:8x8 --timeout 20")["source"], "PLAN_SOURCE_TUNED");
  postgres_.Signal(SIGCONT);
  EXPECT_TRUE(Eventually([&] { return Count("skud_decisions") == "2"; }));
}

TEST_F(Outages, ALockedTableIsAnOutageToo) {
  const Daemon node = Join("skud", {"--fleet-timeout", "0.5", "--lease", "2"});
  ASSERT_TRUE(Becomes(node, "UP"));
  const Process locker(postgres_.Psql("BEGIN; LOCK skud_decisions; SELECT pg_sleep(600)"));
  const std::string sleeper = "pg_stat_activity WHERE wait_event = 'PgSleep'";
  ASSERT_TRUE(Eventually([&] { return Count(sleeper) == "1"; }));
  EXPECT_EQ(node.Tune(kBefore + " --timeout 20")["source"], "PLAN_SOURCE_TUNED");
  postgres_.Sql("SELECT pg_terminate_backend(pid) FROM " + sleeper);
  EXPECT_TRUE(Eventually([&] { return Count("skud_decisions") == "1"; }));
}

TEST_F(Outages, AFleetThatLostItsTablesIsFilledAgainByItsNodes) {
  const Daemon node = Join();
  node.Ask("pin --fleet " + kBefore);
  postgres_.Sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
  ASSERT_TRUE(Eventually([&] { return Count("pg_tables WHERE tablename = 'skud_fleet'") == "1"; }));
  EXPECT_TRUE(Eventually([&] { return Count("skud_decisions") == "2"; }));
  EXPECT_EQ(node.Count("decisions"), 2);
}

}  // namespace
}  // namespace skud::test
