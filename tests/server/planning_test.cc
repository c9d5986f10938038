#include <gmock/gmock.h>

#include <filesystem>
#include <set>
#include <thread>

#include "db/sqlite.h"
#include "tests/support/daemon.h"

// Hits, misses and tunings, on emulated GPUs, whose races always end the same way.

namespace skud::test {
namespace {

using testing::HasSubstr;

// The devices on which a live process holds a context.
std::set<std::string> HeldDevices(const TempFolder& contexts) {
  std::set<std::string> held;
  for (const auto& file : std::filesystem::directory_iterator(contexts.path())) {
    if (IsRunning(std::stoi(file.path().stem()))) held.insert(file.path().extension());
  }
  return held;
}

TEST(Planning, AMissGivesADefaultAndThenAHit) {
  const Daemon daemon = Emulated();
  EXPECT_EQ(daemon.Ctl("plan " + kFma + " on_miss=fail").status, 1);
  EXPECT_EQ(daemon.Count("workers"), 0);
  const Json first = daemon.Ask("plan " + kFma);
  EXPECT_EQ(first["source"], "PLAN_SOURCE_DEFAULT");
  ASSERT_TRUE(
      Eventually([&] { return daemon.Ask("plan " + kFma)["source"] == "PLAN_SOURCE_CACHE"; }));
  EXPECT_EQ(daemon.Ask("plan fma f32:1000 f32:1000 f32:1000 on_miss=fail")["key"], first["key"]);

  const Json trials = daemon.Ask("explain " + kFma)["trials"];
  EXPECT_EQ(trials[0]["variant"], first["variant"]);
  EXPECT_EQ(trials[0]["outcome"], "OUTCOME_TIMED");  // The default always is.
  EXPECT_EQ(daemon.Count("tunings_finished"), 1);
  EXPECT_EQ(daemon.Tune(kFma + " --force")["source"], "PLAN_SOURCE_TUNED");
  EXPECT_EQ(daemon.Count("tunings_finished"), 2);
}

TEST(Planning, TheDefaultIsANearbyKeysWinner) {
  const Daemon daemon = Emulated();
  const std::string near = "fma f32:16384 f32:16384 f32:16384";
  const Json guess = daemon.Ask("variants " + near)["variants"][0]["variant"];
  const Json winner = daemon.Tune("fma f32:8192 f32:8192 f32:8192")["variant"];
  ASSERT_NE(winner, guess);
  EXPECT_EQ(daemon.Ask("plan " + near)["variant"], winner);
}

TEST(Planning, StopsAtTheMemoryLimit) {
  const Json trials = Emulated().Ask("explain fma f32:8192 f32:8192 f32:8192")["trials"];
  EXPECT_EQ(trials.back()["outcome"], "OUTCOME_PRUNED");
  EXPECT_THAT(trials.back()["detail"].get<std::string>(), HasSubstr("memory limit"));
}

TEST(Planning, TunesAKeyOnceHoweverManyAskOnAnyGpuOfTheModel) {
  const Daemon daemon = Emulated({}, {"SKUD_EMULATED_GPUS=2"});
  std::vector<Json> plans(8);
  {
    std::vector<std::jthread> clients(plans.size());
    for (size_t i = 0; i < plans.size(); ++i) {
      clients[i] = std::jthread(
          [&, i] { plans[i] = daemon.Tune(kFma + " --device cuda:" + std::to_string(i % 2)); });
    }
  }
  EXPECT_EQ(daemon.Count("tunings_finished"), 1);
  for (const Json& plan : plans) EXPECT_EQ(plan["variant"], plans[0]["variant"]);
  EXPECT_EQ(plans[1]["device"], "cuda:1");
  EXPECT_EQ(daemon.Ctl("plan --device cpu " + kFma + " on_miss=fail").status, 1);
}

TEST(Planning, SharesAWorkloadOutAmongTheGpus) {
  const TempFolder contexts;
  const Daemon daemon =
      Emulated({}, {"SKUD_EMULATED_GPUS=2", "SKUD_EMULATED_CONTEXTS=" + contexts.path().string()});
  daemon.Ask("tune -f " + daemon.folder.Write("w.txt", kFma + "\nfma f32:512 f32:512 f32:512"));
  EXPECT_EQ(HeldDevices(contexts), (std::set<std::string>{".0", ".1"}));
}

TEST(Planning, ChecksLegalityOnEveryHit) {
  Daemon daemon = Emulated();
  daemon.Tune(kFma);
  // Neither a row of seven nor a pointer moved by one element may use what was tuned for round
  // rows.
  for (const char* other : {"fma f32:1023 f32:1023 f32:1023", "fma f32:1024+1 f32:1024 f32:1024"}) {
    EXPECT_EQ(daemon.Ctl("plan " + std::string(other) + " on_miss=fail").status, 1);
  }
  for (const auto& [variant, status] :
       {std::pair("map/pdl0-t256-u1-v1", 0), std::pair("channels/t128-pdl0", 1)}) {
    daemon.Stop();
    ASSERT_TRUE(Sqlite::Open(daemon.database, true)
                    ->Run("UPDATE decisions SET variant = ?", {variant})
                    .ok());
    daemon.Start();
    EXPECT_EQ(daemon.Ctl("plan " + kFma + " on_miss=fail").status, status) << variant;
  }
}

TEST(Planning, ANewCompilerIsAMissButANewDriverOnlyVerifiesAgain) {
  Daemon daemon = Emulated();
  const Json tuned = daemon.Tune(kFma);
  const auto restart_with = [&](const Words& settings) {
    daemon.settings = settings;
    daemon.Restart();
    return daemon.Ctl("plan " + kFma + " on_miss=fail").status;
  };
  EXPECT_EQ(restart_with({}), 0);
  EXPECT_TRUE(ChildrenOf(daemon.process().pid()).empty());
  EXPECT_EQ(restart_with({"SKUD_EMULATED_DRIVER=13010"}), 0);
  EXPECT_EQ(ChildrenOf(daemon.process().pid()).size(), 1);
  EXPECT_EQ(daemon.Count("tunings_finished"), 0);
  EXPECT_EQ(restart_with({"SKUD_EMULATED_COMPILER=2"}), 1);
  EXPECT_EQ(daemon.Tune(kFma)["source"], "PLAN_SOURCE_TUNED");
  EXPECT_EQ(restart_with({}), 0);  // A rollback finds the old decision.
}

TEST(Planning, AChangedKernelOrLibraryIsAMissForOnlyTheKeysThatItCompetesFor) {
  const std::string gemm = "gemm f16:8x16 f16:16x8:1x16";
  Daemon daemon = Emulated();
  daemon.Tune(kFma);
  daemon.Tune(gemm);
  for (const auto& [change, missed] :
       {std::pair("SKUD_SABOTEURS=honest", kFma), std::pair("SKUD_EMULATED_CUBLAS=130100", gemm)}) {
    daemon.settings = {change};
    daemon.Restart();
    for (const std::string& problem : {kFma, gemm})
      EXPECT_EQ(daemon.Ctl("plan " + problem + " on_miss=fail").status, problem == missed ? 1 : 0);
  }
}

TEST(Planning, RebuildsADamagedBinary) {
  Daemon daemon = Emulated();
  const std::string binary =
      "skud.db.kernels/" + daemon.Tune(kFma)["steps"][0]["binary"].get<std::string>();
  const std::string good = Slurp(daemon.folder / binary);
  daemon.folder.Write(binary, good.substr(0, good.size() / 2));
  daemon.Restart();
  EXPECT_EQ(daemon.Ask("plan " + kFma)["source"], "PLAN_SOURCE_CACHE");
  EXPECT_TRUE(Slurp(daemon.folder / binary) == good);
  EXPECT_THAT(daemon.Ctl("status").out, HasSubstr(binary + " was damaged"));
}

TEST(Planning, PrunesTheBinariesThatWereUsedLongestAgo) {
  Daemon daemon = Emulated();
  const std::string folder = daemon.folder / "skud.db.kernels/";
  const std::string winner = folder + daemon.Tune(kFma)["steps"][0]["binary"].get<std::string>();
  daemon.Restart();
  daemon.Ask("plan " + kFma);
  const auto files = [&] { return std::distance(std::filesystem::directory_iterator(folder), {}); };
  ASSERT_GT(files(), 1);
  daemon.flags = {"--kernel-cache", std::to_string(std::filesystem::file_size(winner))};
  daemon.Restart();
  EXPECT_TRUE(Eventually([&] { return files() == 1; }));
  EXPECT_TRUE(std::filesystem::exists(winner));
}

TEST(Planning, PastTheScratchBudgetServesTheDefaultAndKeepsNothing) {
  const TempFolder contexts;
  const std::string watch = "SKUD_EMULATED_CONTEXTS=" + contexts.path().string();
  const std::string large = "fma f32:1000000 f32:1000000 f32:1000000";
  for (const auto& [scratch, memory] :
       {std::pair("1MiB", "1000000000"), std::pair("1GiB", "8000000")}) {
    const Daemon daemon = Emulated({"--scratch", scratch, "--idle-timeout", "0.2"},
                                   {watch, "SKUD_EMULATED_MEMORY=" + std::string(memory)});
    const Json plan = daemon.Tune(large);
    EXPECT_EQ(plan["source"], "PLAN_SOURCE_DEFAULT");
    EXPECT_THAT(plan["note"].get<std::string>(), HasSubstr("scratch memory"));
    EXPECT_EQ(daemon.Count("decisions"), 0);
    EXPECT_TRUE(Eventually([&] { return HeldDevices(contexts).empty(); }));
  }
}

TEST(Planning, ADisturbedRaceIsProvisionalUntilACleanOne) {
  const TempFolder others;
  const std::string busy = others.Write("busy", "");
  Daemon daemon = Emulated({"--retry-delay", "0.05"}, {"SKUD_EMULATED_BUSY=" + busy});
  const Json disturbed = daemon.Tune(kFma);
  EXPECT_EQ(disturbed["provisional"], true);
  daemon.Restart();
  EXPECT_EQ(daemon.Ask("plan " + kFma)["provisional"], true);
  std::filesystem::remove(busy);
  ASSERT_TRUE(Eventually([&] { return daemon.Ask("plan " + kFma)["provisional"] == false; }));
  EXPECT_LT(daemon.Ask("plan " + kFma)["time_us"].get<double>(),
            disturbed["time_us"].get<double>() / 2);
}

TEST(Planning, TuningThatNoOneWaitsForPassesOverABusyGpu) {
  const TempFolder others;
  const Daemon daemon = Emulated({}, {"SKUD_EMULATED_BUSY=" + others.Write("busy", "")});
  daemon.Ask("plan " + kFma);
  ASSERT_TRUE(Eventually([&] {
    const Json status = daemon.Ask("status");
    return status["tunings_queued"] == "0" && status["tunings_running"] == "0";
  }));
  EXPECT_EQ(daemon.Count("decisions"), 0);
  EXPECT_EQ(daemon.Tune(kFma)["source"], "PLAN_SOURCE_TUNED");
}

TEST(Planning, AnIdleDaemonHoldsNoGpuMemory) {
  const TempFolder contexts;
  const Daemon daemon =
      Emulated({"--idle-timeout", "1"}, {"SKUD_EMULATED_CONTEXTS=" + contexts.path().string()});
  EXPECT_TRUE(HeldDevices(contexts).empty());
  const std::string x = " f32:1024@" + daemon.folder.Write("x.bin", std::string(4096, '\0'));
  daemon.Ask("run fma" + x + x + x + " -o " + daemon.folder / "y.bin");
  EXPECT_FALSE(std::filesystem::is_empty(contexts.path()));
  EXPECT_TRUE(Eventually([&] { return HeldDevices(contexts).empty(); }));
  EXPECT_EQ(daemon.Count("workers") + daemon.Count("open_devices"), 0);
}

}  // namespace
}  // namespace skud::test
