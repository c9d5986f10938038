#include <gmock/gmock.h>

#include <filesystem>
#include <thread>

#include "tests/support/daemon.h"

// A right kernel, on a machine that is not well; and what goes on while one tuning is stuck.

namespace skud::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

const std::string kHonest = "saboteur/honest1";

class Mishaps : public testing::Test {
 protected:
  // Returns when the honest kernel has met the mishap.
  std::unique_ptr<Process> TuneInto(const std::string& mishap) const {
    files_.Write("mishap", mishap);
    std::unique_ptr<Process> client = daemon_.Begin("tune --json " + kFma);
    EXPECT_TRUE(Eventually([&] { return !std::filesystem::exists(files_ / "mishap"); }));
    return client;
  }

  void ExpectUnharmed(Process& client, int workers_lost) const {
    EXPECT_EQ(Json::parse(client.Wait().out)["plans"][0]["variant"], kHonest);
    const Json status = daemon_.Ask("status");
    EXPECT_THAT(status["rejections"], testing::Each("0"));
    EXPECT_THAT(status["condemned"], testing::Each("0"));
    EXPECT_EQ(daemon_.Count("workers_lost"), workers_lost);
  }

  void HangAfter(const char* seconds) {
    daemon_.flags = {"--hang-timeout", seconds};
    daemon_.Restart();
  }

  const TempFolder files_;
  Daemon daemon_{"skud-emulated",
                 {"--hang-timeout", "600"},
                 {"SKUD_SABOTEURS=honest", "SKUD_EMULATED_MISHAP=" + files_ / "mishap"}};
};

TEST_F(Mishaps, OneTimeoutCondemnsNothing) {
  HangAfter("0.5");
  ExpectUnharmed(*TuneInto("hang"), 1);
}

TEST_F(Mishaps, OneFaultCondemnsNothing) { ExpectUnharmed(*TuneInto("700"), 1); }

TEST_F(Mishaps, AWorkerThatIsKilledInMidTrialCondemnsNothing) {
  ExpectUnharmed(*TuneInto("kill"), 1);
}

TEST_F(Mishaps, AnEccErrorIsBlamedOnTheDevice) {
  ExpectUnharmed(*TuneInto("214"), 1);
  EXPECT_THAT(daemon_.Ctl("status").out, HasSubstr("cuda:0 has had a hardware error"));
}

TEST_F(Mishaps, APauseLongerThanTheTimeoutCostsNotEvenAWorker) {
  HangAfter("0.5");
  const std::unique_ptr<Process> client = TuneInto("stop");
  const pid_t worker = ChildrenOf(daemon_.process().pid()).at(0);
  ASSERT_TRUE(Eventually([&] { return IsStopped(worker); }));
  std::this_thread::sleep_for(std::chrono::seconds(2));  // The pause itself.
  kill(worker, SIGCONT);
  daemon_.process().Signal(SIGCONT);
  ExpectUnharmed(*client, 0);
}

TEST_F(Mishaps, AStuckTuningHoldsUpNoDefaultAndCanBeSeenAndCancelled) {
  const std::unique_ptr<Process> client = TuneInto("hang");
  EXPECT_EQ(daemon_.Ask("plan tril u8:8x8 --timeout 60")["source"], "PLAN_SOURCE_DEFAULT");
  EXPECT_THAT(daemon_.Ctl("queue").out, ContainsRegex("tuning +running +[0-9.]+m?s +1 +cuda:0 +" +
                                                      kFma + "\n.*tuning +queued .* tril u8:8x8"));
  EXPECT_TRUE(Eventually([&] { return daemon_.Ask("status")["long_jobs"].size() == 1; }));

  const std::string id = daemon_.AwaitJob("TUNING")["id"];
  EXPECT_EQ(daemon_.Ctl("queue --cancel " + id).out, "cancelled job " + id + "\n");
  const Json plan = Json::parse(client->Wait().out)["plans"][0];
  EXPECT_EQ(plan["source"], "PLAN_SOURCE_DEFAULT");
  EXPECT_THAT(plan["note"].get<std::string>(), HasSubstr("cancelled"));
  EXPECT_EQ(daemon_.AwaitJob("TUNING", "CANCELLED")["id"], id);
  EXPECT_THAT(daemon_.Ctl("queue --cancel 999").err, HasSubstr("no job 999"));
  EXPECT_EQ(daemon_.Tune(kFma)["variant"], kHonest);
}

TEST_F(Mishaps, AnImportBeatsATuningThatBeganBeforeIt) {
  const std::string plain = "map/v1-u1-t256-pdl0";
  daemon_.Tune(kFma);
  std::string plans = daemon_.Ctl("export -").out;
  plans.replace(plans.find(kHonest), kHonest.size(), plain);
  daemon_.Ask("forget --all");
  const std::unique_ptr<Process> client = TuneInto("hang");
  daemon_.Ask("import " + files_.Write("plans.jsonl", plans));
  EXPECT_EQ(Json::parse(client->Wait().out)["plans"][0]["variant"], plain);
  EXPECT_EQ(daemon_.Ask("queue")["jobs"].size(), 0);
  EXPECT_EQ(daemon_.Ask("list")["plans"][0]["variant"], plain);
}

TEST_F(Mishaps, AForgetBeatsATuningThatBeganBeforeIt) {
  TuneInto("hang");  // Its client is killed.
  ASSERT_TRUE(Eventually([&] { return daemon_.AwaitJob("TUNING")["waiters"] == 0; }));
  daemon_.Ask("forget --all");
  EXPECT_TRUE(Eventually([&] { return daemon_.Ask("queue")["jobs"].empty(); }));
  EXPECT_EQ(daemon_.Count("decisions"), 0);
}

}  // namespace
}  // namespace skud::test
