// Each folder of tests/fixtures holds the same decisions as one release stored them: in a database,
// in a plan set and in a fleet. A folder is never changed or removed.

#include <gmock/gmock.h>

#include <filesystem>

#include "db/fleet_store.h"
#include "db/plan_set.h"
#include "db/resilient_store.h"
#include "tests/support/kernel_checks.h"
#include "tests/support/postgres.h"

namespace skud::test {
namespace {

namespace fs = std::filesystem;
using testing::IsEmpty;

class Fixtures : public testing::TestWithParam<const char*> {
 protected:
  std::string File(const char* name) const {
    return fs::path(SKUD_SOURCES "/tests/fixtures") / GetParam() / name;
  }

  std::string CopyOfDatabase() const { return folder_.Write("skud.db", Slurp(File("skud.db"))); }

  void ExpectWhole(const Page& page) const {
    const PlanSet set = Ok(ParsePlanSet(Slurp(File("plans.jsonl"))));
    EXPECT_THAT(set.skipped, IsEmpty());
    EXPECT_EQ(page.skipped, 0);
    ASSERT_EQ(set.lines.size(), 5);
    ASSERT_EQ(page.decisions.size(), 5);
    for (size_t i = 0; i < set.lines.size(); ++i) {
      EXPECT_EQ(FormatPlanSet({&page.decisions[i], 1}), FormatPlanSet({&set.lines[i].decision, 1}));
      EXPECT_EQ(page.decisions[i].time_us > 0, !page.decisions[i].is_pin());  // It was not raced.
      EXPECT_THAT(page.decisions[i].trials, testing::Not(IsEmpty()));
    }
    EXPECT_EQ(std::ranges::count_if(page.decisions, &Decision::is_pin), 1);
    EXPECT_EQ(page.decisions[0].problem, "gemm f16:8x16 f16:16x8:1x16 f16:8 epilogue=bias");
    EXPECT_EQ(page.decisions[0].sku.layout, Layout::kRcr);
    EXPECT_NEAR(page.decisions[0].default_time_us, 1, 0.01);
  }

  const TempFolder folder_;
};

INSTANTIATE_TEST_SUITE_P(Releases, Fixtures, testing::Values("51c1848", "52387c5"));

TEST_P(Fixtures, TheDatabaseOpensWholeToReadAndToWrite) {
  const std::string path = CopyOfDatabase();
  ExpectWhole(Ok(Ok(SqliteStore::OpenForReading(path))->List({}, {.with_trials = true})));
  const auto store = Ok(ResilientStore::Open(path));
  const Page page = Ok(store->List({}, {.with_trials = true}));
  ExpectWhole(page);
  EXPECT_THAT(store->warnings(), IsEmpty());
  const Decision& fma = page.decisions.back();
  EXPECT_THAT(Ok(store->Condemned(fma.key, fma.environment)),
              testing::ElementsAre(testing::Field(&Trial::variant, "saboteur/off1")));
}

TEST_P(Fixtures, TheFleetOpensWhole) {
  const PostgresServer server;
  server.Sql(Slurp(File("fleet.sql")));
  FleetStore fleet = Ok(FleetStore::Connect(server.Url(), absl::Minutes(1)));
  const Page page = Ok(fleet.List({}, {.with_trials = true}));
  ExpectWhole(page);
  EXPECT_EQ(Ok(fleet.Find(ToString(page.decisions.back().key))).condemned.size(), 1);
  const int64_t before = Ok(fleet.GetState()).revision;
  EXPECT_EQ(Ok(fleet.Forget({}, "")).count, 5);
  EXPECT_EQ(Ok(fleet.ChangesAfter(before)).size(), 5);
}

TEST(Migrations, GiveTheFirstReleasesFileRoomForDefinitions) {
  const TempFolder folder;
  const std::string path =
      folder.Write("skud.db", Slurp(SKUD_SOURCES "/tests/fixtures/51c1848/skud.db"));
  EXPECT_TRUE(Ok(Ok(SqliteStore::OpenForReading(path))->Definitions()).empty());
  const SourceFiles files{{"a.toml", "name = 'a'"}};
  ASSERT_EQ(Ok(SqliteStore::OpenForWriting(path))->PutDefinition("a", files), absl::OkStatus());
  const auto store = Ok(SqliteStore::OpenForReading(path));
  EXPECT_EQ(Ok(store->Definitions())["a"], files);
  EXPECT_EQ(Ok(store->Count()), 5);
}

TEST(Migrations, KeepACopyFirstOrDoNotBegin) {
  const TempFolder folder;
  const std::string path =
      folder.Write("skud.db", Slurp(SKUD_SOURCES "/tests/fixtures/51c1848/skud.db"));
  const auto format_of = [](const std::string& file) {
    return Ok(Ok(Sqlite::Open(file, false)).Integer("PRAGMA user_version"));
  };
  fs::create_directories(path + ".format-2/in-the-way");
  EXPECT_FALSE(SqliteStore::OpenForWriting(path).ok());
  EXPECT_EQ(format_of(path), 2);
  fs::remove_all(path + ".format-2");
  Ok(SqliteStore::OpenForWriting(path));
  EXPECT_GT(format_of(path), 2);
  EXPECT_EQ(format_of(path + ".format-2"), 2);
  EXPECT_EQ(Ok(Ok(SqliteStore::OpenForReading(path + ".format-2"))->Count()), 5);
}

TEST(Migrations, KeepTheSecondReleasesDefinitions) {
  const TempFolder folder;
  const std::string path =
      folder.Write("skud.db", Slurp(SKUD_SOURCES "/tests/fixtures/52387c5/skud.db"));
  EXPECT_EQ(Ok(Ok(SqliteStore::OpenForWriting(path))->Definitions())["stencil"].size(), 5);
}

TEST(Migrations, PardonWhatTheFirstReleaseCondemnedAsHungOrFaulted) {
  const char* const more =
      "condemned SELECT key_group, kernels, compiler, o, o, 0, '' FROM (SELECT 'hung' o UNION "
      "SELECT 'faulted') x, ";
  const TempFolder folder;
  const std::string path =
      folder.Write("skud.db", Slurp(SKUD_SOURCES "/tests/fixtures/51c1848/skud.db"));
  ASSERT_EQ(Ok(Sqlite::Open(path, true)).Script(absl::StrCat("INSERT INTO ", more, "condemned")),
            absl::OkStatus());
  const std::vector<Condemnation> kept = Ok(Ok(ResilientStore::Open(path))->Condemnations());
  ASSERT_EQ(kept.size(), 1);
  EXPECT_EQ(kept[0].trial.outcome, Outcome::kWrong);

  const PostgresServer server;
  server.Sql(Slurp(SKUD_SOURCES "/tests/fixtures/51c1848/fleet.sql"));
  server.Sql(absl::StrCat("INSERT INTO skud_", more,
                          "skud_condemned; INSERT INTO skud_fleet TABLE skud_fleet;"
                          "CREATE PUBLICATION everything FOR ALL TABLES; CREATE ROLE reader LOGIN;"
                          "GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader"));
  // A role that cannot migrate them still reads them.
  EXPECT_EQ(Ok(Ok(FleetStore::Connect(server.Url("reader"), absl::Minutes(1))).List({}, {}))
                .decisions.size(),
            5);
  Ok(FleetStore::Connect(server.Url(), absl::Minutes(1)));
  EXPECT_EQ(server.Sql("SELECT outcome FROM skud_condemned"), "wrong");
  EXPECT_EQ(server.Sql("SELECT version FROM skud_fleet"), "3");
}

TEST(Migrations, BringFormatOneUpToDateAndLeaveAFileThatIsOnlyReadAlone) {
  const TempFolder folder;
  const std::string path =
      folder.Write("skud.db", Slurp(SKUD_SOURCES "/tests/fixtures/51c1848/skud.db"));
  const auto winners = [](Store& store) {
    std::vector<Decision> all =
        Ok(store.List({.op_name = "gemm"}, {.with_trials = true})).decisions;
    for (Decision& decision : all) decision.fleet.clear();
    return all;
  };
  const std::vector<Decision> expected = winners(*Ok(SqliteStore::OpenForWriting(path)));
  ASSERT_EQ(
      Ok(Sqlite::Open(path, /*writable=*/true))
          .Script("ALTER TABLE decisions DROP default_time_us; ALTER TABLE decisions DROP fleet;"
                  "ALTER TABLE decisions DROP fleet_revision; ALTER TABLE condemned DROP problem;"
                  "DROP TABLE definitions; DROP TABLE searches;"
                  "ALTER TABLE decisions DROP measured_here; PRAGMA user_version = 1"),
      absl::OkStatus());
  const std::string old = Slurp(path);
  EXPECT_EQ(winners(*Ok(SqliteStore::OpenForReading(path))), expected);
  EXPECT_TRUE(Slurp(path) == old);
  EXPECT_EQ(winners(*Ok(SqliteStore::OpenForWriting(path))), expected);
}

}  // namespace
}  // namespace skud::test
