#include <gmock/gmock.h>

#include <filesystem>

#include "tests/support/daemon.h"

namespace skud::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

TEST(Lifecycle, TheSocketIsPrivateAndGoesWithTheDaemon) {
  Daemon daemon;
  const fs::perms others = fs::perms::group_all | fs::perms::others_all;
  EXPECT_EQ(fs::status(daemon.folder / "socket").permissions() & others, fs::perms::none);
  daemon.Tune("flip u8:64 dims=0");
  const std::vector<pid_t> workers = ChildrenOf(daemon.process().pid());
  ASSERT_EQ(workers.size(), 1);
  EXPECT_EQ(daemon.Stop(SIGTERM).status, 0);
  EXPECT_FALSE(fs::exists(daemon.folder / "socket"));
  EXPECT_FALSE(IsRunning(workers[0]));
}

TEST(Lifecycle, ASecondDaemonExitsAndLeavesTheFirstAlone) {
  Daemon first;
  const TempFolder elsewhere;
  for (const Words& flags :
       {Words{"--listen", first.address, "--db", elsewhere / "db"},
        Words{"--listen", "unix:" + elsewhere / "socket", "--db", first.database}}) {
    const Exit second = Process({Sibling("skud"), flags[0], flags[1], flags[2], flags[3]}).Wait();
    EXPECT_EQ(second.status, 1);
    EXPECT_THAT(second.err, HasSubstr("another skud is using"));
  }
  EXPECT_EQ(first.Count("pid"), first.process().pid());
}

TEST(Lifecycle, ListensOnLoopbackAndSharesNoPort) {
  Daemon first;
  first.address = "127.0.0.1:0";
  first.Restart();
  first.address = "127.0.0.1:" + first.PortAfter("127.0.0.1:");
  EXPECT_EQ(first.Count("pid"), first.process().pid());
  EXPECT_EQ(Process({Sibling("skud"), "--listen", first.address, "--db", first.folder / "other.db"})
                .Wait()
                .status,
            1);
}

TEST(Lifecycle, RefusesABadCommandLineWithTheCause) {
  const TempFolder folder;
  const std::pair<Words, const char*> cases[] = {
      {{"--listen", "0.0.0.0:7000"}, "no authentication"},
      {{"--listen", "skud.sock"}, "neither unix:PATH nor HOST:PORT"},
      {{"--listen", "unix:/" + std::string(107, 'x')}, "107 bytes"},
      {{"--group", "skud-no-such-group"}, "--listen unix:PATH"},
      {{"--fleet", "postgres://me:hunter2@x@db/skud"}, "%40"},
      {{"--fleet", "postgres://me:hunter2@db/skud?ssl_mode=on"}, "parameter \"ssl_mode\""},
      {{"--listen", "localhost:port"}, "does not end in a port"},
      {{"--flet", "postgres://me:hunter2@db/skud"}, "unknown argument \"--flet\""},
      {{"--scratch", "lots"}, "--scratch"}};
  for (const auto& [flag, message] : cases) {
    const Exit exit = Process({Sibling("skud"), flag[0], flag[1], "--db", folder / "db"}).Wait();
    EXPECT_EQ(exit.status, 2);
    EXPECT_THAT(exit.err, HasSubstr(message));
    EXPECT_THAT(exit.err, testing::Not(HasSubstr("hunter2")));
  }
  EXPECT_TRUE(fs::is_empty(folder.path()));
}

TEST(Lifecycle, ShowsAPathThatIsNotUtf8) {
  Daemon daemon;
  daemon.database = daemon.folder / "caf\xE9.db";
  daemon.Restart();
  EXPECT_THAT(daemon.Ctl("status").out, HasSubstr("caf\\xe9.db"));
}

TEST(Lifecycle, OtherUsersSeeNeitherItsFilesNorItsFleetsPassword) {
  const Daemon daemon("skud", {"--fleet", "postgresql://me:hunter2@%2Fabsent/db"});
  daemon.Tune("flip u8:64 dims=0");
  for (const auto& file : fs::recursive_directory_iterator(daemon.folder.path()))
    EXPECT_EQ(file.status().permissions() & fs::perms(077), fs::perms::none) << file;
  EXPECT_THAT(Slurp("/proc/" + std::to_string(daemon.process().pid()) + "/cmdline"),
              testing::AllOf(HasSubstr("--fleet"), testing::Not(HasSubstr("hunter2"))));
}

// As pip does it: the old files go, with a library that the old program needs.
TEST(Lifecycle, AnUpgradeThatBreaksItsWorkersReplacesIt) {
  for (const bool is_on_demand : {false, true}) {
    const TempFolder home;
    Daemon daemon;
    daemon.Stop();
    fs::copy(Sibling("skud"), home.path());
    daemon.launcher = {home / "skud"};
    if (is_on_demand) daemon.flags = {"--on-demand"};
    fs::create_directory(home / "lib");
    daemon.settings.push_back("LD_LIBRARY_PATH=" + home / "lib");
    daemon.Start();
    home.Write("lib/libsqlite3.so.0", "not a library");
    fs::permissions(home.Write("new", "#!/bin/sh\necho the new one >&2\n"), fs::perms::owner_all);
    fs::rename(home / "new", home / "skud");
    const Exit exit = daemon.process().Wait();
    EXPECT_THAT(exit.err, HasSubstr("its program has been replaced"));
    EXPECT_EQ(exit.err.ends_with("the new one\n"), !is_on_demand);
  }
}

}  // namespace
}  // namespace skud::test
