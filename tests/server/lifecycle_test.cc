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

}  // namespace
}  // namespace skud::test
