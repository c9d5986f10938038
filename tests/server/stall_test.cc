#include <gmock/gmock.h>
#include <sched.h>

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "tests/support/daemon.h"
#include "tests/support/postgres.h"

// No one request, client or shortage stalls the node.

namespace skud::test {
namespace {

using testing::HasSubstr;

const std::string kSmall = "flip u8:64 dims=0";

class Stalls : public testing::Test {
 protected:
  void RestartUnder(Words wrapper) {
    wrapper.push_back(Sibling("skud"));
    daemon_.launcher = wrapper;
    daemon_.Restart();
  }

  std::string Run(const std::string& problem) const {
    return "run " + problem + " -o " + daemon_.folder / "y.bin";
  }
  Exit RunSmall(const std::string& more = "") const {
    return daemon_.Ctl(Run("flip u8:4@" + x_ + " dims=0") + more);
  }

  // Minutes of work for one core.
  std::string LongGemm() const {
    return Run("gemm f32:8192x100000:0x0@" + x_ + " f32:100000x4096:0x0@" + x_);
  }

  Daemon daemon_;
  const std::string x_ = daemon_.folder.Write("x.bin", std::string(4, '\0'));
  const Words one_core_{"taskset", "-c", absl::StrCat(sched_getcpu())};
};

TEST_F(Stalls, AProblemOfFewBytesAndMuchWorkGetsADefaultAndIsNotTuned) {
  const Json plan = daemon_.Tune("sum f16:2x1099511627776:1x0 --timeout 60");
  EXPECT_EQ(plan["source"], "PLAN_SOURCE_DEFAULT");
  EXPECT_THAT(plan["note"].get<std::string>(), HasSubstr("--tuning-budget"));
  EXPECT_THAT(daemon_.Ask("plan flip u8:8000000000 dims=0")["note"].get<std::string>(),
              HasSubstr("--scratch"));
  EXPECT_EQ(daemon_.Ask("queue")["jobs"].size(), 0);
}

TEST_F(Stalls, AnExecuteEndsWithItsCallerAndHoldsUpNoOther) {
  RestartUnder(one_core_);
  for (const char* variant : {"", " --variant loop/t1-b0"}) {
    std::unique_ptr<Process> caller = daemon_.Begin(LongGemm() + variant);
    EXPECT_THAT(daemon_.AwaitJob("EXECUTE")["problem"].get<std::string>(), HasSubstr("gemm"));
    EXPECT_EQ(RunSmall().status, 0);
    caller.reset();
    EXPECT_TRUE(Eventually([&] { return daemon_.Count("buffer_bytes") == 0; })) << variant;
  }
}

TEST_F(Stalls, AnExecuteCanBeCancelledAndDoesNotKeepTheDaemonFromStopping) {
  RestartUnder(one_core_);
  std::unique_ptr<Process> caller = daemon_.Begin(LongGemm());
  daemon_.Ask("queue --cancel " + daemon_.AwaitJob("EXECUTE")["id"].get<std::string>());
  EXPECT_THAT(caller->Wait().err, HasSubstr("cancelled"));
  caller = daemon_.Begin(LongGemm());
  daemon_.AwaitJob("EXECUTE");
  EXPECT_EQ(daemon_.Stop().status, 0);
}

TEST_F(Stalls, AnExecuteThatCouldNotBeStoppedIsRefused) {
  EXPECT_THAT(daemon_.Ctl(Run("sum f32:1000000000000000:0@" + x_)).err,
              HasSubstr("no way to stop it"));
}

// Its last resort, an alarm at four seconds, would end it with status 1.
TEST_F(Stalls, AClientThatStopsReadingDoesNotKeepTheDaemonFromStopping) {
  std::string workload;
  for (int i = 0; i < 60'000; ++i) workload += kSmall + "\n";
  daemon_.Tune(kSmall);
  const std::unique_ptr<Process> client =
      daemon_.Begin("tune -f " + daemon_.folder.Write("w.txt", workload));
  const auto served = [&] { return daemon_.Ask("status")["plans"]["cache"]; };
  ASSERT_TRUE(Eventually([&] { return served() != "0"; }));
  client->Signal(SIGSTOP);
  ASSERT_TRUE(Eventually([&] { return served() == served(); }));
  EXPECT_EQ(daemon_.Stop().status, 0);
  EXPECT_FALSE(std::filesystem::exists(daemon_.database + "-wal"));
  daemon_.Start();
  EXPECT_EQ(daemon_.Count("decisions"), 1);
}

TEST_F(Stalls, AWorkerThatIsStoppedOrKilledWhileIdleIsReplaced) {
  daemon_.flags = {"--idle-timeout", "600"};
  daemon_.Restart();
  daemon_.Tune(kSmall);
  for (const int signal : {SIGSTOP, SIGKILL}) {
    kill(ChildrenOf(daemon_.process().pid()).at(0), signal);
    EXPECT_EQ(daemon_.Tune(kSmall + " --force --timeout 60")["source"], "PLAN_SOURCE_TUNED");
  }
  EXPECT_EQ(daemon_.Count("workers_lost"), 2);
}

TEST_F(Stalls, TooManyConnectionsAreRefusedOnlyWhileTheyLast) {
  RestartUnder({"prlimit", "--nofile=64:256"});
  {
    const std::vector<Descriptor> some = IdleConnections(daemon_.address, 100);
    EXPECT_EQ(daemon_.Tune(kSmall)["source"], "PLAN_SOURCE_TUNED");
    const std::vector<Descriptor> more = IdleConnections(daemon_.address, 300);
    EXPECT_TRUE(Eventually(
        [&] { return daemon_.process().err().find("too many are open") != std::string::npos; }));
  }
  EXPECT_TRUE(Eventually([&] { return daemon_.Ctl("status").status == 0; }));
}

TEST_F(Stalls, WithNoThreadsToSpareACallRunsOnFewerOrFails) {
  // The limit does not bind root.
  const auto run = [&](Words command) {
    return Process(Unprivileged(std::move(command), daemon_.folder)).Wait().status;
  };
  if (run({Sibling("skud"), "--version"}) != 0) GTEST_SKIP() << "only root can reach the build";
  daemon_.Stop();
  for (const auto& file : std::filesystem::directory_iterator(daemon_.folder.path())) {
    if (file.path() != x_) std::filesystem::remove_all(file);
  }
  daemon_.launcher = Unprivileged({Sibling("skud")}, daemon_.folder);
  daemon_.Start();
  const std::string loop = " --variant loop/t1-b0";
  const std::string threaded = Run("contiguize u8:9999999:0@" + x_) + " --variant loop/t64-b0";
  daemon_.Ask("plan contiguize u8:9999999:0 --variant loop/t64-b0");
  ASSERT_EQ(RunSmall(loop).status, 0);
  ASSERT_EQ(run({"prlimit", "--pid", absl::StrCat(daemon_.process().pid()), "--nproc=1"}), 0);
  EXPECT_LE(daemon_.Ctl(threaded).status, 1);
  for (const pid_t worker : ChildrenOf(daemon_.process().pid())) kill(worker, SIGKILL);
  EXPECT_EQ(daemon_.Ctl("plan tril u8:8x8").status, 1);
  EXPECT_TRUE(Eventually([&] { return RunSmall(loop).status == 0; }));
  EXPECT_EQ(daemon_.Stop().status, 0);
}

TEST_F(Stalls, ASocketThatIsRemovedIsMadeAgain) {
  for (const char* name : {"socket.lock", "socket"}) std::filesystem::remove(daemon_.folder / name);
  EXPECT_TRUE(Eventually([&] { return daemon_.Ctl("status").status == 0; }));
  EXPECT_THAT(
      Process({Sibling("skud"), "--listen", daemon_.address, "--db", daemon_.folder / "other"})
          .Wait()
          .err,
      HasSubstr("another skud is using"));
}

TEST_F(Stalls, IdleConnectionsHoldUpNoScrape) {
  daemon_.flags = {"--metrics", "127.0.0.1:0"};
  daemon_.Restart();
  const std::string address = daemon_.Ask("status")["metrics_address"];
  const std::vector<Descriptor> idle = IdleConnections(address, 12);
  EXPECT_THAT(
      Process({"curl", "-sf", "-m", "20", "--noproxy", "*", "http://" + address + "/metrics"})
          .Wait()
          .out,
      HasSubstr("skud_decisions 0"));
}

}  // namespace
}  // namespace skud::test
