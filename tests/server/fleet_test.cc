#include "tests/support/fleet.h"

#include <gmock/gmock.h>

#include <future>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"

// Tuning once, trusting nothing, and an operator's changes.

namespace skud::test {
namespace {

using testing::HasSubstr;
using testing::Not;

using Fleets = FleetTest;

const std::string kOnGpu = "fma f32:1024 f32:1024 f32:1024";
const std::string kOnCpu = "flip u8:64 dims=0";
const std::string kSlowPdl = "SKUD_EMULATED_PDL_NS=2500";

TEST_F(Fleets, ThreeNodesTuneEachKeyOnceBetweenThemAndAFourthTunesNothing) {
  const Daemon nodes[] = {Join(), Join(), Join()};
  constexpr int kKeys = 12;
  std::string problems;
  for (int i = 0; i < kKeys; ++i) problems += "tril f32:64x" + std::to_string(2 << i) + "\n";
  const std::string tune = "tune -f " + nodes[0].folder.Write("w.txt", problems);
  for (const Daemon& node : nodes) ASSERT_TRUE(Becomes(node, "UP"));
  std::map<std::string, std::string> winners[3];
  {
    std::jthread clients[3];
    for (int i = 0; i < 3; ++i)
      clients[i] = std::jthread([&, i] { winners[i] = Winners(nodes[i].Ask(tune)); });
  }
  ASSERT_EQ(winners[0].size(), kKeys);
  EXPECT_THAT(winners, testing::Each(Winners(nodes[0].Ask("list --fleet"))));
  int64_t tunings = 0;
  for (const Daemon& node : nodes) {
    EXPECT_LT(node.Count("tunings_finished"), kKeys);
    tunings += node.Count("tunings_finished");
  }
  EXPECT_EQ(tunings, kKeys);
  EXPECT_TRUE(Eventually([&] { return Count("skud_leases") == "0"; }));

  const Daemon fourth = Join();
  const Json adopted = fourth.Ask(tune);
  EXPECT_EQ(Winners(adopted), winners[0]);
  for (const Json& plan : adopted["plans"]) EXPECT_EQ(plan["source"], "PLAN_SOURCE_FLEET");
  EXPECT_EQ(fourth.Count("tunings_finished"), 0);
  EXPECT_THAT(fourth.process().err() + fourth.Ctl("status").out, Not(HasSubstr("hunter2")));
}

TEST_F(Fleets, NodesWithOppositeBiasAgree) {
  ASSERT_NE(Daemon("skud-emulated").Tune(kOnGpu)["variant"],
            Daemon("skud-emulated", {}, {kSlowPdl}).Tune(kOnGpu)["variant"]);
  const Daemon one = Join("skud-emulated");
  const Daemon other = Join("skud-emulated", {}, {kSlowPdl});
  auto first = std::async(std::launch::async, [&] { return one.Tune(kOnGpu); });
  EXPECT_EQ(other.Tune(kOnGpu)["variant"], first.get()["variant"]);

  // Measuring again on purpose moves them together.
  const Json forced = other.Tune(kOnGpu + " --force");
  EXPECT_THAT(forced["variant"].get<std::string>(), HasSubstr("pdl0"));
  EXPECT_TRUE(Eventually([&] { return Served(one, kOnGpu) == forced["variant"]; }));
}

TEST_F(Fleets, WhileAnotherHoldsTheLeaseEveryCallerIsAnsweredByItsDeadline) {
  const Daemon node = Join();
  node.Tune(kOnCpu);
  postgres_.Sql(
      "INSERT INTO skud_leases SELECT key, kernels, compiler, 'other', now() + '1 hour' "
      "FROM skud_decisions; DELETE FROM skud_decisions");
  ASSERT_TRUE(Eventually([&] { return node.Count("decisions") == 0; }));
  EXPECT_EQ(node.Ask("plan " + kOnCpu)["source"], "PLAN_SOURCE_DEFAULT");
  const Json waited = node.Tune(kOnCpu + " --timeout 3");
  EXPECT_EQ(waited["source"], "PLAN_SOURCE_DEFAULT");
  EXPECT_THAT(waited["note"].get<std::string>(), HasSubstr("another node is tuning it"));
  EXPECT_EQ(node.Tune("tril u8:8x8")["source"], "PLAN_SOURCE_TUNED");  // Other keys go ahead.
  EXPECT_EQ(node.Count("tunings_finished"), 2);
}

TEST_F(Fleets, AKilledHoldersKeyIsTakenOverAndItsDecisionsStand) {
  Daemon holder =
      Join("skud-emulated", {"--lease", "2", "--hang-timeout", "600"}, {"SKUD_SABOTEURS=hang"});
  const Daemon heir = Join("skud-emulated", {}, {"SKUD_SABOTEURS=skip"});
  const Json acknowledged = holder.Tune(kOnCpu + " --device cpu");
  const Process stuck({Sibling("skuctl"), "tune", kOnGpu, "--address", holder.address});
  ASSERT_TRUE(Eventually([&] { return Count("skud_leases") == "1"; }));
  auto waiting =
      std::async(std::launch::async, [&] { return heir.Tune(kOnGpu + " --timeout 120"); });

  // While it lives, it keeps the lease past its first term.
  const std::string past_it = postgres_.Sql("SELECT expires_at + '3 s' FROM skud_leases");
  ASSERT_TRUE(
      Eventually([&] { return Count("skud_leases WHERE expires_at > '" + past_it + "'") == "1"; }));
  EXPECT_EQ(heir.Count("workers") + heir.Count("tunings_finished"), 0);
  holder.Stop(SIGKILL);
  EXPECT_EQ(waiting.get()["source"], "PLAN_SOURCE_TUNED");
  EXPECT_EQ(Served(heir, kOnCpu + " --device cpu"), acknowledged["variant"]);
}

TEST_F(Fleets, ALateResultIsTurnedAwayAndItsCallerGetsTheWinnerThatStands) {
  Daemon late =
      Join("skud-emulated", {"--lease", "1", "--hang-timeout", "3"}, {"SKUD_SABOTEURS=hang"});
  const Daemon heir = Join("skud-emulated", {}, {"SKUD_SABOTEURS=skip", kSlowPdl});
  auto waiting = std::async(std::launch::async, [&] { return late.Tune(kOnGpu); });
  ASSERT_TRUE(Eventually([&] { return !ChildrenOf(late.process().pid()).empty(); }));
  late.process().Signal(SIGSTOP);
  const Json stands = heir.Tune(kOnGpu);
  late.process().Signal(SIGCONT);
  const Json plan = waiting.get();
  EXPECT_EQ(plan["variant"], stands["variant"]);
  EXPECT_EQ(plan["source"], "PLAN_SOURCE_FLEET");
  EXPECT_EQ(late.Count("tunings_finished"), 1);
  EXPECT_EQ(FleetOf(late)["published"], "0");
}

TEST_F(Fleets, ACleanRaceReplacesAProvisionalWinnerEverywhere) {
  const TempFolder others;
  const Daemon busy = Join("skud-emulated", {}, {"SKUD_EMULATED_BUSY=" + others.Write("busy", "")});
  ASSERT_EQ(busy.Tune(kOnGpu)["provisional"], true);
  const Daemon quiet = Join("skud-emulated", {"--retry-delay", "0.05"});
  quiet.Tune(kOnGpu);
  EXPECT_TRUE(Eventually([&] { return busy.Ask("plan " + kOnGpu)["provisional"] == false; }));
  EXPECT_EQ(busy.Count("tunings_finished") + quiet.Count("tunings_finished"), 2);
}

TEST_F(Fleets, ACandidateFaultsOnOneNodeOnly) {
  const Daemon first = Join("skud-emulated", {}, {"SKUD_SABOTEURS=trap"});
  first.Tune(kOnGpu);
  EXPECT_EQ(first.Count("workers_lost"), 2);
  const Daemon second = Join("skud-emulated", {}, {"SKUD_SABOTEURS=trap"});
  EXPECT_THAT(second.Ctl("explain fma f32:65536 f32:65536 f32:65536").out,
              testing::ContainsRegex("saboteur/trap1 +faulted .* on another node"));
  EXPECT_EQ(second.Count("workers_lost"), 0);
}

TEST_F(Fleets, ABadRowIsSkippedCountedAndReplaced) {
  const auto join = [&] { return Join("skud-emulated", {}, {"SKUD_SABOTEURS=off"}); };
  const std::string right = join().Tune(kOnGpu)["variant"];
  for (const std::string damage :
       {"variant = 'saboteur/off1'", "variant = 'map/v999-u1-t1-pdl0'",
        "variant = E'x\\n2000-01-01 info forged''); DROP TABLE skud_decisions; --'",
        "backend = 'quantum'", "trials = '[{\"samples\": \"many\"}]'",
        "problem = 'fma f32:9 f32:9 f32:9'"}) {
    SCOPED_TRACE(damage);
    postgres_.Sql("DELETE FROM skud_condemned; UPDATE skud_decisions SET " + damage);
    const Daemon node = join();
    EXPECT_EQ(node.Tune(kOnGpu)["variant"], right);
    EXPECT_EQ(FleetOf(node)["skipped"], "1");
    EXPECT_THAT(node.process().err(), Not(HasSubstr("\n2000-01-01")));
    EXPECT_EQ(Winners(node.Ask("list --fleet")).begin()->second, right);
  }
}

TEST_F(Fleets, ARowsClaimsAboutItsKernelAreNotBelieved) {
  Join().Tune(kOnCpu);
  postgres_.Sql("UPDATE skud_decisions SET deterministic = false, workspace_bytes = 99");
  const Daemon node = Join();
  EXPECT_EQ(node.Tune(kOnCpu)["source"], "PLAN_SOURCE_FLEET");
  const Json listed = node.Ask("list")["plans"][0];
  EXPECT_EQ(listed["sku"]["precision_guarantee"]["deterministic"], true);
  EXPECT_EQ(listed["workspace_bytes"], "0");
}

TEST_F(Fleets, CannotCondemnEveryCandidate) {
  Join().Tune(kOnCpu);
  postgres_.Sql(
      "INSERT INTO skud_condemned SELECT regexp_replace(key, '[^|]*$', ''), kernels, compiler, "
      "trial->>'variant', 'wrong', 0, '' FROM skud_decisions, json_array_elements(trials) trial");
  const Daemon node = Join();
  EXPECT_EQ(node.Tune(kOnCpu)["source"], "PLAN_SOURCE_FLEET");
  EXPECT_EQ(FleetOf(node)["skipped"], "1");
}

TEST_F(Fleets, AReadOnlyNodeAdoptsTunesForItselfAndConverges) {
  postgres_.Sql(
      "CREATE ROLE reader LOGIN; ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO reader");
  const Daemon reader = Join("skud-emulated", {"--fleet", postgres_.Url("reader")}, {kSlowPdl});
  ASSERT_TRUE(Becomes(reader, "DOWN"));
  EXPECT_THAT(reader.Ctl("status").out, HasSubstr("this role cannot make them"));
  const Daemon writer = Join("skud-emulated");
  ASSERT_TRUE(Becomes(reader, "READ_ONLY"));

  writer.Tune(kOnCpu + " --device cpu");
  EXPECT_EQ(reader.Tune(kOnCpu + " --device cpu")["source"], "PLAN_SOURCE_FLEET");
  const Json own = reader.Tune(kOnGpu);
  EXPECT_EQ(own["source"], "PLAN_SOURCE_TUNED");
  EXPECT_EQ(FleetOf(reader)["unshared"], "1");
  const Exit refused = reader.Ctl("forget --fleet --all");
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, HasSubstr("permission denied"));
  EXPECT_EQ(Count("skud_decisions"), "1");

  const Json published = writer.Tune(kOnGpu);
  ASSERT_NE(published["variant"], own["variant"]);
  EXPECT_TRUE(Eventually([&] { return Served(reader, kOnGpu) == published["variant"]; }));
}

TEST_F(Fleets, APinOrAForgetReachesRunningNodesInTenSecondsAndStoppedOnesLater) {
  const Daemon operated = Join();
  Daemon other = Join("skud", {"--frozen"});
  const std::string winner = operated.Tune(kOnCpu)["variant"];
  ASSERT_EQ(Served(other, kOnCpu), winner);
  const std::string pinned = winner == "loop/t1-b0" ? "loop/t1-b16" : "loop/t1-b0";
  for (const auto& [change, served] :
       {std::pair(absl::StrCat("pin --fleet --variant ", pinned, " ", kOnCpu), pinned),
        std::pair("forget --fleet --pinned " + kOnCpu, winner),
        std::pair("forget --fleet " + kOnCpu, std::string())}) {
    const std::string expected = served;
    const absl::Time start = absl::Now();
    operated.Ask(change);
    EXPECT_EQ(Served(operated, kOnCpu), expected);
    EXPECT_TRUE(Eventually([&] { return Served(other, kOnCpu) == expected; })) << change;
    EXPECT_LT(absl::Now() - start, absl::Seconds(10));
  }

  operated.Ask("pin --fleet " + kOnCpu);
  EXPECT_EQ(other.Ask("plan " + kOnCpu)["source"], "PLAN_SOURCE_PINNED");
  EXPECT_EQ(other.Ask("list --fleet --pinned")["plans"].size(), 1);
  EXPECT_THAT(Join().Ctl("pin --variant loop/t1-b0 " + kOnCpu).err, HasSubstr("--fleet"));
  other.Stop();
  operated.Ask("forget --fleet --all");
  other.Start();
  EXPECT_TRUE(Eventually([&] { return other.Count("decisions") == 0; }));
  EXPECT_EQ(Count("skud_decisions"), "0");
}

TEST_F(Fleets, ANodeThatMovesTakesNoPinsToAFleetThatIsInUse) {
  postgres_.Sql("CREATE DATABASE other");
  const Words other{"--fleet", postgres_.Url("postgres", "other")};
  const Daemon resident = Join("skud", other);
  resident.Ask("pin --fleet --variant loop/t1-b0 " + kOnCpu);
  Daemon moving = Join();
  for (const std::string& problem : {kOnCpu, std::string("tril u8:9x9")})
    moving.Ask("pin --fleet --variant loop/t1-b16 " + problem);
  moving.Tune("triu u8:9x9");
  moving.flags = other;
  moving.Restart();
  EXPECT_TRUE(Eventually([&] { return Served(moving, kOnCpu) == "loop/t1-b0"; }));
  EXPECT_TRUE(Eventually([&] { return resident.Ask("list --fleet")["plans"].size() == 2; }));
  EXPECT_EQ(Served(moving, "tril u8:9x9"), "loop/t1-b16");
  EXPECT_EQ(resident.Ask("list --fleet --pinned")["plans"].size(), 1);
}

TEST_F(Fleets, APinReachesANodeThatIsTuningItsKey) {
  const Daemon tuner = Join("skud-emulated", {"--hang-timeout", "3"}, {"SKUD_SABOTEURS=hang"});
  const Daemon operated =
      Join("skud-emulated", {"--frozen", "--serve-defaults"}, {"SKUD_SABOTEURS=skip"});
  const std::string variant = operated.Ask("plan " + kOnGpu)["variant"];
  auto tuning = std::async(std::launch::async, [&] { return tuner.Tune(kOnGpu); });
  ASSERT_TRUE(Eventually([&] { return !ChildrenOf(tuner.process().pid()).empty(); }));
  operated.Ask("pin --fleet --variant " + variant + " " + kOnGpu);
  tuning.wait();
  EXPECT_TRUE(
      Eventually([&] { return tuner.Ask("plan " + kOnGpu)["source"] == "PLAN_SOURCE_PINNED"; }));
}

TEST_F(Fleets, ANodeThatDropsItsCopyOfAPinGetsItBack) {
  const Daemon node = Join();
  node.Tune(kOnCpu);
  node.Tune("tril u8:8x8");
  node.Ask("pin --fleet --variant loop/t1-b0 " + kOnCpu);
  // Once this later change has come, none is left to bring the pin back.
  postgres_.Sql("DELETE FROM skud_decisions WHERE op_name = 'tril'");
  ASSERT_TRUE(Eventually([&] { return node.Count("decisions") == 2; }));
  EXPECT_EQ(node.Ask("forget --pinned " + kOnCpu)["forgotten"], "1");
  EXPECT_TRUE(Eventually([&] { return Served(node, kOnCpu) == "loop/t1-b0"; }));
}

TEST_F(Fleets, AnImportEndsAnotherNodesTuningOrSaysThatTheFleetsWinnerStands) {
  const Daemon node = Join();
  const std::string winner = node.Tune(kOnCpu)["variant"];
  std::string plans = node.Ctl("export -").out;
  plans.replace(plans.find(winner), winner.size(), "loop/t1-b0");
  const std::string import =
      "import " +
      node.folder.Write(
          "plans.jsonl",
          absl::StrReplaceAll(plans, {{"\"provisional\":true", "\"provisional\":false"}}));
  postgres_.Sql("UPDATE skud_decisions SET provisional = false");
  const Exit refused = node.Ctl(import);
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, HasSubstr("the fleet's winner, " + winner + ", stands"));

  postgres_.Sql(
      "WITH gone AS (DELETE FROM skud_decisions RETURNING *) INSERT INTO skud_leases "
      "SELECT key, kernels, compiler, 'other', now() + '1 hour' FROM gone");
  node.Ask(import);
  EXPECT_EQ(Count("skud_leases"), "0");
  EXPECT_EQ(Served(Join(), kOnCpu), "loop/t1-b0");
}

TEST_F(Fleets, AfterAnUpgradeANewNodeTriesTheFleetsOldWinnerFirst) {
  const std::string problem = "fma f32:8192 f32:8192 f32:8192";
  const Json old = Join("skud-emulated").Tune(problem);
  const Daemon upgraded = Join("skud-emulated", {}, {"SKUD_EMULATED_COMPILER=2"});
  ASSERT_NE(upgraded.Ask("variants " + problem)["variants"][0]["variant"], old["variant"]);
  const Json meanwhile = upgraded.Ask("plan " + problem);
  EXPECT_EQ(meanwhile["source"], "PLAN_SOURCE_DEFAULT");
  EXPECT_EQ(meanwhile["variant"], old["variant"]);
  EXPECT_EQ(upgraded.Ask("explain " + problem)["trials"][0]["variant"], old["variant"]);
  EXPECT_EQ(Count("skud_decisions"), "2");  // The old one stays, for a rollback.
}

}  // namespace
}  // namespace skud::test
