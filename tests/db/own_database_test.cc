#include "db/own_database.h"

#include <gmock/gmock.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "db/sqlite_store.h"
#include "tests/support/decisions.h"
#include "tests/support/kernel_checks.h"
#include "tests/support/process.h"

// In this program, a folder named nfs is on NFS.
extern "C" int statfs(const char* file, struct statfs* buf) noexcept {
  const auto result = static_cast<int>(syscall(SYS_statfs, file, buf));
  if (std::string_view(file).find("/nfs") != std::string_view::npos) buf->f_type = 0x6969;
  return result;
}

namespace skud::test {
namespace {

namespace fs = std::filesystem;

TEST(OwnDatabase, IsMadePrivate) {
  const TempFolder folder;
  fs::permissions(folder.Write("skud.db", ""), fs::perms(0644));
  fs::permissions(folder.path(), fs::perms(0755));
  EXPECT_EQ(PrepareOwnDatabase(folder.path()), folder / "skud.db");
  EXPECT_EQ(fs::status(folder.path()).permissions(), fs::perms(0700));
  EXPECT_EQ(fs::status(folder / "skud.db").permissions(), fs::perms(0600));
}

TEST(OwnDatabase, IsEachHostsOwnOnANetworkAndHasNoLogThere) {
  const TempFolder home;
  const fs::path folder = home / "nfs";
  fs::create_directory(folder);
  ASSERT_TRUE(Ok(SqliteStore::OpenForWriting(folder / "skud.db"))->Put(SampleDecision()).ok());
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const fs::path own = PrepareOwnDatabase(folder);
  EXPECT_EQ(own.filename(), "skud." + std::string(host.data()) + ".db");
  const auto store = Ok(SqliteStore::OpenForWriting(own));
  EXPECT_EQ(Ok(store->Count()), 1);
  EXPECT_EQ(Ok(store->Forget({})), 1);
  EXPECT_FALSE(fs::exists(own.string() + "-wal"));
  EXPECT_EQ(Ok(Ok(SqliteStore::OpenForReading(PrepareOwnDatabase(folder)))->Count()), 0);
}

}  // namespace
}  // namespace skud::test
