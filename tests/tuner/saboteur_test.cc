#include <gmock/gmock.h>

#include "tests/support/daemon.h"
#include "tests/support/kernel_checks.h"

// Candidates that really are wrong, faulting or hanging, in a real daemon's real worker.

namespace skud::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

const std::string kProblem = "fma f32:1024 f32:1024 f32:1024";

class Saboteurs : public testing::Test {
 protected:
  void SetUp() override {
    const std::optional<DeviceInfo> gpu = FirstGpu();
    if (!gpu) GTEST_SKIP() << "there is no GPU";
    is_emulated_ = IsEmulated(*gpu);
  }

  Daemon With(const std::string& saboteurs, const Words& flags = {}) const {
    return Daemon(is_emulated_ ? "skud-emulated" : "skud-sabotaged", flags,
                  {"SKUD_SABOTEURS=" + saboteurs});
  }

  static Json TrialOf(const Json& explained, const std::string& saboteur) {
    for (const Json& trial : explained["trials"]) {
      if (trial["variant"] == "saboteur/" + saboteur + "1") return trial;
    }
    return {};
  }

  static void ExpectRejected(const Json& explained, const std::string& saboteur,
                             const char* outcome, const char* detail) {
    const Json trial = TrialOf(explained, saboteur);
    EXPECT_EQ(trial["outcome"], outcome) << saboteur;
    EXPECT_THAT(trial["detail"].get<std::string>(), HasSubstr(detail)) << saboteur;
    EXPECT_THAT(explained["plan"]["variant"].get<std::string>(), StartsWith("map/"));
  }

  bool is_emulated_ = false;
};

// So the others lose for what they do, and not for being slow.
TEST_F(Saboteurs, WinWhenTheyAreHonest) {
  if (!is_emulated_) GTEST_SKIP() << "one thread is fast only in the emulation";
  EXPECT_EQ(With("honest").Tune(kProblem)["variant"], "saboteur/honest1");
}

TEST_F(Saboteurs, LoseForAnyWrongOutput) {
  const Daemon daemon = With("skip,overrun,off,dirty,flaky,vandal");
  const Json explained = daemon.Ask("explain " + kProblem);
  ExpectRejected(explained, "skip", "OUTCOME_WRONG", "element 1023");
  ExpectRejected(explained, "overrun", "OUTCOME_WRONG", "outside tensor 3, at byte 4096");
  ExpectRejected(explained, "off", "OUTCOME_WRONG", "element 0");
  ExpectRejected(explained, "dirty", "OUTCOME_WRONG", "second launch");
  ExpectRejected(explained, "flaky", "OUTCOME_WRONG", "deterministic");
  ExpectRejected(explained, "vandal", "OUTCOME_WRONG", "second launch");
  EXPECT_NEAR(TrialOf(explained, "off")["error"].get<double>(), 0.01, 1e-4);
  EXPECT_THAT(daemon.Ctl("explain " + kProblem).out,
              testing::ContainsRegex("saboteur/off1 +wrong +0.01 "));
}

TEST_F(Saboteurs, LoseAWonRaceOnARaggedShapeOrANan) {
  if (!is_emulated_) GTEST_SKIP() << "one thread is fast only in the emulation";
  const Json explained = With("ragged,nan").Ask("explain " + kProblem);
  ExpectRejected(explained, "ragged", "OUTCOME_WRONG", "on fma f32:1020");
  ExpectRejected(explained, "nan", "OUTCOME_WRONG", "nan");
}

TEST_F(Saboteurs, LoseForASumThatDriftsOverEqualTerms) {
  EXPECT_THAT(With("chain").Ctl("plan sum f32:20000 --variant saboteur/chain1").err,
              testing::ContainsRegex("rejected as wrong.*with all inputs equal"));
}

// On level values every one of qfair's comparisons goes the other way than the plain variant's.
TEST_F(Saboteurs, OfAChainMayDifferByARoundingAndByNoMore) {
  const Daemon daemon = With("qfair,qstray,qbiased");
  const auto plan = [&](const std::string& saboteur) {
    return daemon.Ctl(
        "plan fused f32:4000 in=x out=mean(x),i8(x*mean(x)),gt(x,mean(x)) --variant saboteur/" +
        saboteur + "1");
  };
  EXPECT_EQ(plan("qfair").err, "");
  EXPECT_THAT(plan("qstray").err, HasSubstr("1333 of tensor 2"));
  EXPECT_THAT(plan("qbiased").err, HasSubstr("rejected as wrong"));
}

TEST_F(Saboteurs, CostOnlyTheWorkerAndAreRememberedAfterARestart) {
  Daemon daemon = With("trap,wild,hang,misspelt", {"--hang-timeout", "2"});
  for (const int workers_lost : {6, 0}) {
    daemon.Tune(kProblem + " --force");
    const Json explained = daemon.Ask("explain " + kProblem);
    ExpectRejected(explained, "trap", "OUTCOME_FAULTED", "CUDA_ERROR");
    ExpectRejected(explained, "wild", "OUTCOME_FAULTED", "");
    ExpectRejected(explained, "hang", "OUTCOME_HUNG", "did not finish");
    ExpectRejected(explained, "misspelt", "OUTCOME_UNBUILT", "Undeclared");
    EXPECT_EQ(daemon.Count("workers_lost"), workers_lost);  // Each must do it twice.
    EXPECT_EQ(daemon.Ask("status")["condemned"],
              Json({{"wrong", "0"}, {"faulted", "2"}, {"hung", "1"}}));
    EXPECT_THAT(daemon.Ctl("status").out, HasSubstr("saboteur/hang1 as hung, for " + kProblem));
    EXPECT_THAT(daemon.Ctl("variants " + kProblem).out, HasSubstr("condemned as faulted"));
    daemon.Restart(SIGKILL);
  }
}

TEST_F(Saboteurs, AreNeverServedAsADefaultOrByName) {
  const Daemon daemon = With("off,trap,ragged");
  EXPECT_THAT(daemon.Ask("plan " + kProblem)["variant"].get<std::string>(), StartsWith("map/"));
  const Exit named = daemon.Ctl("plan " + kProblem + " --variant saboteur/off1");
  EXPECT_EQ(named.status, 1);
  EXPECT_THAT(named.err, HasSubstr("rejected as wrong"));
}

TEST_F(Saboteurs, ThatFaultInExecuteEndTheDaemon) {
  Daemon daemon = With("mine");
  const std::vector<float> values(1024, 666);
  const std::string x =
      " f32:1024@" +
      daemon.folder.Write("x.bin", {reinterpret_cast<const char*>(values.data()), 4096});
  EXPECT_EQ(
      daemon.Ctl("run fma" + x + x + x + " --variant saboteur/mine1 -o " + daemon.folder / "y.bin")
          .status,
      1);
  const Exit exit = daemon.process().Wait();
  EXPECT_EQ(exit.status, 1);
  EXPECT_THAT(exit.err, HasSubstr("CUDA context was lost"));
}

TEST_F(Saboteurs, ThatHangDoNotOutliveTheDaemon) {
  for (const int signal : {SIGTERM, SIGKILL}) {
    Daemon daemon = With("hang", {"--hang-timeout", "600"});
    const Process client({Sibling("skuctl"), "tune", kProblem, "--address", daemon.address});
    std::vector<pid_t> workers;
    // Nothing but the kernel keeps the worker itself busy for so long.
    ASSERT_TRUE(Eventually([&] {
      workers = ChildrenOf(daemon.process().pid());
      return !workers.empty() && CpuSecondsOf(workers[0]) > 2;
    }));
    EXPECT_EQ(daemon.Stop(signal).status, signal == SIGTERM ? 0 : 128 + SIGKILL);
    EXPECT_TRUE(Eventually([&] { return !IsRunning(workers[0]); }));
  }
}

}  // namespace
}  // namespace skud::test
