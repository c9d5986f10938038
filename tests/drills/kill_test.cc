#include <gmock/gmock.h>

#include <iostream>
#include <map>
#include <random>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "client/connection.h"
#include "db/sqlite.h"
#include "proto/decisions.h"
#include "runtime/cpu/discovery.h"
#include "tests/support/daemon.h"
#include "tests/support/decisions.h"
#include "tests/support/kernel_checks.h"

namespace skud::test {
namespace {

using Winners = std::map<std::string, std::string>;

// Imports keep the daemon inside a write for nearly all of its time, which tunings alone would not.
void ImportUntilItDies(const Connection& connection, int& next, Winners& acknowledged) {
  static const DeviceInfo cpu = DescribeCpu();
  while (true) {
    v1::ImportRequest request;
    v1::Plan& plan = *request.add_plans();
    ToProto(NumberedDecision(next++, cpu), plan);
    const auto response = connection.CallOnce(&Connection::Stub::Import, request);
    if (!response.ok()) return;
    EXPECT_EQ(response->added(), 1);
    acknowledged[plan.key()] = plan.variant();
  }
}

void TuneUntilItDies(const Connection& connection, int& next, Winners& acknowledged) {
  while (true) {
    v1::PlanRequest request;
    request.set_problem(absl::StrCat("flip u8:8 dims=0 on_miss=wait workspace=", next++));
    const auto response = connection.CallOnce(&Connection::Stub::Plan, request);
    if (!response.ok()) return;
    acknowledged[response->plan().key()] = response->plan().variant();
  }
}

TEST(Drills, TwoHundredKillsDuringWritesLoseNoAcknowledgedDecision) {
  constexpr int kKills = 200;
  Daemon daemon;
  std::mt19937 random(1);
  Winners imported;
  Winners tuned;
  int imports = 0;
  int tunings = 0;
  for (int kill = 0; kill < kKills; ++kill) {
    const auto connection = Ok(Connection::Create(
        {.address = daemon.address, .connect_timeout = std::chrono::milliseconds(100)}));
    std::vector<pid_t> workers;
    {
      const std::jthread importer([&] { ImportUntilItDies(*connection, imports, imported); });
      const std::jthread tuner([&] { TuneUntilItDies(*connection, tunings, tuned); });
      std::this_thread::sleep_for(std::chrono::microseconds(20'000 + random() % 300'000));
      workers = ChildrenOf(daemon.process().pid());
      daemon.Stop(SIGKILL);
    }
    ASSERT_TRUE(Eventually([&] { return std::ranges::none_of(workers, IsRunning); }));
    daemon.Start();
    ASSERT_THAT(daemon.Ctl("status").out, testing::Not(testing::HasSubstr(daemon.database + " ")));
  }
  daemon.Stop();

  Sqlite raw = Ok(Sqlite::Open(daemon.database, /*writable=*/false));
  EXPECT_EQ(Ok(raw.Integer("SELECT integrity_check = 'ok' FROM pragma_integrity_check")), 1);
  EXPECT_EQ(Ok(raw.Integer("SELECT count(*) FROM decisions WHERE measured_here AND id NOT IN "
                           "(SELECT decision FROM trials)")),
            0);
  Winners stored;
  ASSERT_EQ(raw.Run("SELECT key, variant FROM decisions", {},
                    [&](const SqlRow& row) { stored[row.Text("key")] = row.Text("variant"); }),
            absl::OkStatus());
  EXPECT_TRUE(std::ranges::includes(stored, imported));
  EXPECT_TRUE(std::ranges::includes(stored, tuned));
  EXPECT_GT(imported.size(), kKills);
  EXPECT_GT(tuned.size(), 0);
  std::cout << kKills << " kills: " << imported.size() << " imports and " << tuned.size()
            << " tunings acknowledged; " << stored.size() - imported.size() - tuned.size()
            << " more stored by a write that a kill kept from being acknowledged\n";
}

// The quick suite's stand-in for this is a limit on the size of files.
TEST(Drills, ADiskThatReallyFillsLeavesTheDataIntactAndTheCauseInStatus) {
  const TempFolder disk;
  if (Process({"mount", "-t", "tmpfs", "-o", "size=2m", "none", disk.path()}).Wait().status != 0)
    GTEST_SKIP() << "mounting a small disk takes root";
  const absl::Cleanup unmount = [&] { Process({"umount", "--lazy", disk.path()}).Wait(); };
  Daemon daemon;
  daemon.database = disk / "skud.db";
  daemon.Restart();
  daemon.Tune("flip u8:64 dims=0");
  disk.Write("filler", std::string(2 << 20, 'x'));
  for (const char* source : {"PLAN_SOURCE_TUNED", "PLAN_SOURCE_CACHE"})
    EXPECT_EQ(daemon.Tune("tril u8:8x8")["source"], source);
  EXPECT_THAT(daemon.Ctl("status").out, testing::HasSubstr("disk is full"));
  for (const int signal : {SIGKILL, SIGTERM}) {
    daemon.Restart(signal);
    EXPECT_EQ(daemon.Tune("flip u8:64 dims=0")["source"], "PLAN_SOURCE_CACHE");
  }
  std::filesystem::remove(disk / "filler");
  daemon.Restart();
  EXPECT_EQ(daemon.Count("decisions"), 1);
}

}  // namespace
}  // namespace skud::test
