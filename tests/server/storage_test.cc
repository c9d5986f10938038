#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>

#include "tests/support/daemon.h"

namespace skud::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

const std::string kFlip = "flip u8:64 dims=0";

// Root ignores a file's permissions, unless it gives up the right to.
Words Unprivileged(const std::string& program) {
  if (geteuid() != 0) return {program};
  return {"setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override", program};
}

// Makes a folder and its files read-only, until the end of the scope.
class ReadOnly {
 public:
  explicit ReadOnly(fs::path folder) : folder_(std::move(folder)) {
    for (const auto& file : fs::directory_iterator(folder_))
      fs::permissions(file, fs::perms::owner_read);
    fs::permissions(folder_, fs::perms::owner_read | fs::perms::owner_exec);
  }
  ReadOnly(const ReadOnly&) = delete;
  ReadOnly& operator=(const ReadOnly&) = delete;
  ~ReadOnly() {
    std::error_code ignored;
    fs::permissions(folder_, fs::perms::owner_all, ignored);
  }

 private:
  fs::path folder_;
};

void ExpectServesFromMemory(const Daemon& daemon, const char* warning) {
  EXPECT_EQ(daemon.Tune("tril u8:8x8")["source"], "PLAN_SOURCE_TUNED");
  EXPECT_EQ(daemon.Tune("tril u8:8x8")["source"], "PLAN_SOURCE_CACHE");
  EXPECT_THAT(daemon.Ctl("status").out, HasSubstr(warning));
}

TEST(Storage, AnAcknowledgedDecisionSurvivesKillNine) {
  Daemon daemon;
  for (int round = 1; round <= 5; ++round) {
    const std::string problem = "flip u8:" + std::to_string(64 << round) + " dims=0";
    const Json tuned = daemon.Tune(problem);
    daemon.Restart(SIGKILL);
    EXPECT_EQ(daemon.Ask("plan " + problem + " on_miss=fail")["variant"], tuned["variant"]);
    EXPECT_EQ(daemon.Count("decisions"), round);
  }
}

TEST(Storage, AShippedFileInAReadOnlyFolderIsListedAndServed) {
  const TempFolder shipped;
  Daemon daemon;
  daemon.database = shipped / "skud.db";
  daemon.Restart();
  daemon.Tune(kFlip);
  daemon.Stop();
  const ReadOnly read_only(shipped.path());

  Words list = Unprivileged(Sibling("skuctl"));
  list.insert(list.end(), {"list", "--db", daemon.database});
  EXPECT_THAT(Process(list).Wait().out, HasSubstr(kFlip));

  daemon.launcher = Unprivileged(Sibling("skud"));
  daemon.Start();
  EXPECT_EQ(daemon.Tune(kFlip)["source"], "PLAN_SOURCE_CACHE");
  ExpectServesFromMemory(daemon, "memory only");
  EXPECT_EQ(daemon.Ask("list")["plans"].size(), 2);
}

TEST(Storage, AFullDiskCostsDurabilityAndNotService) {
  Daemon daemon;
  daemon.Tune(kFlip);
  // No file may grow past its first 4 KiB, which the log stays within and the database's does not.
  ASSERT_EQ(Process({"prlimit", "--pid", std::to_string(daemon.process().pid()), "--fsize=4096"})
                .Wait()
                .status,
            0);
  ExpectServesFromMemory(daemon, "memory only");
  daemon.Restart();
  EXPECT_EQ(daemon.Tune(kFlip)["source"], "PLAN_SOURCE_CACHE");
}

TEST(Storage, OnAFullDiskAPinFailsAndMemoryIsSavedOnceThereIsRoom) {
  Daemon daemon;
  const auto limit_files_to = [&](const std::string& bytes) {
    return Process({"prlimit", "--pid", std::to_string(daemon.process().pid()),
                    "--fsize=" + bytes + ":"})
        .Wait()
        .status;
  };
  daemon.Ask("pin --variant loop/t1-b0 " + kFlip);
  ASSERT_EQ(limit_files_to("4096"), 0);
  const Exit refused = daemon.Ctl("pin --variant loop/t1-b16 " + kFlip);
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, HasSubstr("this was not stored"));
  EXPECT_EQ(daemon.Ask("plan " + kFlip)["variant"], "loop/t1-b0");
  ExpectServesFromMemory(daemon, "memory only");

  ASSERT_EQ(limit_files_to("unlimited"), 0);
  EXPECT_TRUE(Eventually([&] { return daemon.Ask("status")["warnings"].empty(); }));
  daemon.Restart(SIGKILL);
  EXPECT_EQ(daemon.Count("decisions"), 2);
}

TEST(Storage, ADatabaseThatIsRemovedIsWrittenAgain) {
  Daemon daemon;
  daemon.Tune("tril u8:8x8");
  ASSERT_EQ(Process({"sh", "-c", "rm -r " + daemon.database + "*"}).Wait().status, 0);
  daemon.Ask("pin --variant loop/t1-b0 " + kFlip);
  EXPECT_THAT(daemon.Ctl("status").out, HasSubstr("was removed or replaced"));
  daemon.Restart(SIGKILL);
  EXPECT_EQ(daemon.Count("decisions"), 2);
}

TEST(Storage, NoHomeFolderCostsDurabilityAndNotService) {
  Daemon daemon;
  daemon.database.clear();
  daemon.settings.insert(daemon.settings.end(), {"HOME=", "XDG_STATE_HOME="});
  daemon.Restart();
  ExpectServesFromMemory(daemon, "no home folder");
  EXPECT_THAT(daemon.Ctl("pin " + kFlip).err, HasSubstr("memory only"));
}

TEST(Storage, ANewerReleasesFileIsLeftAloneAndServiceGoesOn) {
  Daemon daemon;
  daemon.Tune(kFlip);
  daemon.Stop();
  ASSERT_EQ(Process({"sqlite3", daemon.database, "PRAGMA user_version = 99"}).Wait().status, 0);
  const std::string before = Slurp(daemon.database);
  daemon.Start();
  ExpectServesFromMemory(daemon, "a newer skud wrote it");
  daemon.Stop();
  EXPECT_TRUE(Slurp(daemon.database) == before);
}

TEST(Storage, ACorruptFileIsSetAsideAndServiceGoesOn) {
  Daemon daemon;
  daemon.Stop();
  daemon.folder.Write("skud.db", std::string(5000, 'x'));
  daemon.Start();
  ExpectServesFromMemory(daemon, "was corrupt");
  daemon.Restart();
  EXPECT_EQ(daemon.Count("decisions"), 1);
}

}  // namespace
}  // namespace skud::test
