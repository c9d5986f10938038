#include <gmock/gmock.h>
#include <sched.h>

#include <filesystem>
#include <fstream>

#include "tests/support/daemon.h"

// What a daemon meets on a real GPU node, on emulated GPUs.

namespace skud::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

std::string VariantOf(const Json& plan) { return plan["variant"].get<std::string>(); }

// The processes that have started the driver.
std::vector<int> Initialisers(const std::string& trace) {
  std::ifstream lines(trace);
  std::vector<int> pids;
  int pid = 0;
  for (std::string call; lines >> pid >> call;) {
    if (call == "cuInit") pids.push_back(pid);
  }
  return pids;
}

TEST(GpuNode, AnIdleDaemonHoldsNoDeviceFile) {
  const TempFolder folder;
  const Daemon daemon =
      Emulated({"--idle-timeout", "0.5"}, {"SKUD_EMULATED_TRACE=" + folder / "trace"});
  daemon.Tune("gemm f16:16x32 f16:32x16:1x32");
  const std::string x = " f32:1024@" + folder.Write("x.bin", std::string(4096, '\0'));
  daemon.Ask("run fma" + x + x + x + " -o " + folder / "y.bin");
  const std::vector<int> pids = Initialisers(folder / "trace");
  EXPECT_GE(pids.size(), 3);  // To find the GPUs, to tune and to execute.
  EXPECT_TRUE(Eventually([&] { return std::ranges::none_of(pids, IsRunning); }));
  EXPECT_EQ(daemon.Count("workers"), 0);
}

TEST(GpuNode, SaysWhyItServesNoGpu) {
  for (const auto& [setting, cause] :
       {std::pair("SKUD_EMULATED_GPUS=0", "it shows none"),
        std::pair("SKUD_EMULATED_COMPILER=404", "libnvrtc-builtins")}) {
    const Daemon daemon = Emulated({}, {setting});
    EXPECT_THAT(daemon.Ask("status")["warnings"].dump(), HasSubstr(cause));
    EXPECT_EQ(daemon.Ask("devices")["devices"][0]["id"], "cpu");
  }
  EXPECT_THAT(
      Emulated({}, {"SKUD_EMULATED_GPUS=0", "CUDA_VISIBLE_DEVICES="}).Ask("status")["warnings"],
      testing::IsEmpty());
}

TEST(GpuNode, TunesWithNoRoomToMeasureBandwidth) {
  const Daemon daemon = Emulated({}, {"SKUD_EMULATED_L2=1000000", "SKUD_EMULATED_MEMORY=8000000"});
  const Json plan = daemon.Tune(kFma);
  EXPECT_EQ(plan["source"], "PLAN_SOURCE_TUNED");
  EXPECT_EQ(plan["provisional"], false);
  EXPECT_EQ(plan["bandwidth_share"], 0);
}

TEST(GpuNode, ALibraryIsVerifiedAndCondemnedOnTheRealNAndK) {
  Daemon daemon = Emulated({}, {"SKUD_EMULATED_BAD_K=1000"});
  const std::string bad = "plan gemm f16:32x1000 f16:1000x136:1x1000";
  EXPECT_THAT(VariantOf(daemon.Ask("plan gemm f16:32x64 f16:64x16:1x64")), StartsWith("cublas/"));
  EXPECT_THAT(VariantOf(daemon.Ask(bad)), Not(StartsWith("cublas/")));
  EXPECT_THAT(daemon.Ask("status")["condemnations"].dump(), HasSubstr("@N=136,K=1000"));
  daemon.Restart();
  EXPECT_THAT(daemon.Ask("variants" + bad.substr(4))["variants"][0]["condemned"].get<std::string>(),
              HasSubstr("wrong"));
  EXPECT_THAT(VariantOf(daemon.Ask("plan gemm f16:32x128 f16:128x16:1x128")),
              StartsWith("cublas/"));
}

TEST(GpuNode, ALibrarysReluIsNoCandidateAndIsCaughtLosingANan) {
  const Daemon daemon = Emulated();
  const std::string problem = " gemm f16:16x32 f16:32x16:1x32 f16:16 epilogue=bias_relu";
  EXPECT_THAT(VariantOf(daemon.Tune(problem)), Not(HasSubstr("-e1-")));
  EXPECT_TRUE(daemon.Ask("status")["condemnations"].empty());
  EXPECT_THAT(daemon.Ctl("plan" + problem + " --variant cublas/p0-e1-x1-m32768").err,
              HasSubstr("wrong"));
}

TEST(SelfTest, ReportsEveryCheckAndStoresNothing) {
  const Daemon daemon;
  const Json report = daemon.Ask("selftest --device cpu");
  EXPECT_EQ(report["device"]["id"], "cpu");
  EXPECT_EQ(report["problems_done"], report["problems"]);
  int timed = 0;
  for (const Json& check : report["checks"]) {
    EXPECT_EQ(check["result"], "RESULT_RIGHT") << check;
    timed += check["time_us"] > 0 && check["bandwidth_share"] > 0 ? 1 : 0;
  }
  EXPECT_EQ(timed, 4);
  EXPECT_EQ(daemon.Count("decisions"), 0);
  EXPECT_FALSE(std::filesystem::exists(daemon.database + ".kernels"));
  EXPECT_TRUE(daemon.Ask("workload")["problems"].empty());
}

TEST(SelfTest, ExitsWithOneOnAWrongResultAndCondemnsNothing) {
  const Daemon daemon = Emulated({}, {"SKUD_SABOTEURS=off"});
  const Exit exit = daemon.Ctl("selftest");
  EXPECT_EQ(exit.status, 1);
  EXPECT_THAT(exit.out, testing::ContainsRegex("saboteur/off1 +WRONG"));
  EXPECT_THAT(exit.err, HasSubstr("1 went wrong and 0 could not be tried"));
  EXPECT_TRUE(daemon.Ask("status")["condemnations"].empty());
}

TEST(SelfTest, RunsAloneAndCanBeCancelled) {
  const Daemon daemon = Emulated({"--hang-timeout", "600"}, {"SKUD_SABOTEURS=hang"});
  const std::unique_ptr<Process> first = daemon.Begin("selftest");
  const Json job = daemon.AwaitJob("SELF_TEST");
  EXPECT_THAT(daemon.Ctl("selftest").err, HasSubstr("another self-test"));
  daemon.Ask("queue --cancel " + job["id"].get<std::string>());
  EXPECT_THAT(first->Wait().err, HasSubstr("cancelled"));
}

TEST(GpuNode, TuningThatNoOneWaitsForLeavesANeighbourItsMemory) {
  const TempFolder folder;
  const Daemon daemon = Emulated({"--retry-delay", "1"},
                                 {"SKUD_EMULATED_NEIGHBOUR=" + folder.Write("taken", "900000000")});
  daemon.Ask("plan " + kFma);
  EXPECT_THAT(daemon.AwaitJob("TUNING", "RESTING")["note"].get<std::string>(),
              testing::AnyOf(HasSubstr("memory"), HasSubstr("busy")));
  EXPECT_EQ(daemon.Count("decisions"), 0);
  EXPECT_EQ(daemon.Tune("flip u8:64 dims=0")["source"], "PLAN_SOURCE_TUNED");
  folder.Write("taken", "0");
  EXPECT_TRUE(Eventually([&] { return daemon.Count("decisions") == 2; }));
}

TEST(GpuNode, OnDemandAGpuThatNoOneAskedForIsLeftAlone) {
  const TempFolder contexts;
  const Daemon daemon =
      Emulated({"--on-demand"},
               {"SKUD_EMULATED_GPUS=2", "SKUD_EMULATED_CONTEXTS=" + contexts.path().string()});
  const std::string workload =
      daemon.folder.Write("workload", "flip u8:64 dims=0\nflip u8:999 dims=0\n");
  daemon.Ask("tune --device cuda:1 --file " + workload);
  ASSERT_FALSE(std::filesystem::is_empty(contexts.path()));
  for (const auto& context : std::filesystem::directory_iterator(contexts.path()))
    EXPECT_EQ(context.path().extension(), ".1");
}

TEST(GpuNode, TuningThatNoOneWaitsForRunsAtIdlePriorityUntilSomeoneDoes) {
  const Daemon daemon = Emulated({"--background", "idle"}, {"SKUD_EMULATED_START_MS=300"});
  const auto has_idle_worker = [&] {
    return std::ranges::any_of(ChildrenOf(daemon.process().pid()), [](pid_t worker) {
      return sched_getscheduler(worker) == SCHED_IDLE && getsid(worker) == worker &&
             kill(worker, SIGSTOP) == 0;  // As if it were starved.
    });
  };
  daemon.Ask("plan neg f32:512");
  EXPECT_TRUE(Eventually(has_idle_worker));
  EXPECT_NE(daemon.Tune("neg f32:512")["source"], "PLAN_SOURCE_DEFAULT");
  EXPECT_FALSE(has_idle_worker());
}

}  // namespace
}  // namespace skud::test
