#include "db/fleet_store.h"

#include <gmock/gmock.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "tests/support/decisions.h"
#include "tests/support/kernel_checks.h"
#include "tests/support/postgres.h"

namespace skud::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr absl::Duration kLong = absl::Minutes(5);

class FleetStores : public testing::Test {
 protected:
  FleetStore Connect() const { return Ok(FleetStore::Connect(server_.Url(), kLong)); }

  static FleetStore::Lease LeaseOf(const Decision& decision, const std::string& holder) {
    return {ToString(decision.key), decision.environment, holder};
  }

  static void Publish(FleetStore& fleet, const Decision& decision) {
    ASSERT_TRUE(Ok(fleet.Take(LeaseOf(decision, "a"), kLong)));
    ASSERT_TRUE(Ok(fleet.Publish(decision, "a")));
  }

  PostgresServer server_;
};

TEST_F(FleetStores, MakeOneSchemaAndGrantOneLeaseHoweverManyStartTogether) {
  std::vector<std::string> ids(16);
  std::atomic<int> granted = 0;
  {
    std::vector<std::jthread> nodes(ids.size());
    for (size_t i = 0; i < ids.size(); ++i) {
      nodes[i] = std::jthread([&, i] {
        FleetStore fleet = Connect();
        ids[i] = Ok(fleet.GetState()).id;
        if (Ok(fleet.Take(LeaseOf(SampleDecision(), std::to_string(i)), kLong))) ++granted;
      });
    }
  }
  EXPECT_THAT(ids, testing::Each(server_.Sql("SELECT id FROM skud_fleet")));
  EXPECT_EQ(granted, 1);
}

TEST_F(FleetStores, KeepEveryFieldAndWhatWasCondemnedButNoClaimOfVerification) {
  FleetStore fleet = Connect();
  Decision decision = SampleDecision();
  Publish(fleet, decision);
  decision.driver.clear();
  decision.measured_here = false;
  const FleetStore::Found found = Ok(fleet.Find(ToString(decision.key)));
  ASSERT_EQ(found.decisions.size(), 1);
  EXPECT_EQ(Ok(found.decisions[0].second), decision);

  const FleetStore::Found sibling = Ok(fleet.Find(ToString(SampleDecision(128).key)));
  EXPECT_THAT(sibling.decisions, IsEmpty());
  EXPECT_THAT(sibling.condemned,
              testing::ElementsAre(std::pair(decision.environment, decision.trials[1])));
  EXPECT_EQ(Ok(fleet.Forget({}, "")).count, 1);
  EXPECT_THAT(Ok(fleet.Find(ToString(decision.key))).condemned, IsEmpty());
}

TEST_F(FleetStores, TurnAwayAResultWhoseLeaseHasExpired) {
  FleetStore fleet = Connect();
  const Decision decision = SampleDecision();
  const FleetStore::Lease late = LeaseOf(decision, "late");
  const FleetStore::Lease heir = LeaseOf(decision, "heir");
  ASSERT_TRUE(Ok(fleet.Take(late, kLong)));
  EXPECT_THAT(Ok(fleet.Find(late.key)).leases, testing::ElementsAre(late));
  EXPECT_FALSE(Ok(fleet.Take(heir, kLong)));
  EXPECT_FALSE(Ok(fleet.Publish(decision, "heir")));

  ASSERT_EQ(fleet.Renew(late, absl::ZeroDuration()), absl::OkStatus());
  ASSERT_EQ(fleet.Renew(late, kLong), absl::OkStatus());  // Too late.
  EXPECT_THAT(Ok(fleet.Find(late.key)).leases, IsEmpty());
  EXPECT_FALSE(Ok(fleet.Publish(decision, "late")));
  EXPECT_TRUE(Ok(fleet.Take(heir, kLong)));
  EXPECT_FALSE(Ok(fleet.Publish(decision, "late")));
  ASSERT_EQ(fleet.Release(late), absl::OkStatus());
  EXPECT_EQ(server_.Sql("SELECT count(*) FROM skud_decisions"), "0");
  EXPECT_TRUE(Ok(fleet.Publish(decision, "heir")));
  EXPECT_EQ(server_.Sql("SELECT count(*) FROM skud_leases"), "0");
}

TEST_F(FleetStores, ListAndForgetInPagesAndNoteOnlyWhatANodeCouldHoldStale) {
  FleetStore fleet = Connect();
  for (int i = 0; i < 600; ++i) Publish(fleet, SampleDecision(i));
  EXPECT_EQ(Ok(fleet.GetState()).revision, 0);
  Decision pin = SampleDecision(3);
  pin.environment = AnyEnvironment();
  ASSERT_EQ(fleet.Pin(pin, "a"), absl::OkStatus());
  Publish(fleet, SampleDecision(7));
  const std::vector<FleetStore::Change> changes = Ok(fleet.ChangesAfter(0));
  ASSERT_EQ(changes.size(), 2);
  EXPECT_EQ(changes[0].key, ToString(pin.key));
  EXPECT_EQ(changes[1].revision, Ok(fleet.GetState()).revision);

  server_.Sql("UPDATE skud_decisions SET backend = 'quantum' WHERE key LIKE '%|2x5'");
  const Page first = Ok(fleet.List({}, {}));
  const Page second = Ok(fleet.List({}, {first.next.value_or("")}));
  EXPECT_EQ(first.decisions.size() + second.decisions.size(), 600);
  EXPECT_EQ(first.skipped + second.skipped, 1);
  EXPECT_EQ(second.next, std::nullopt);
  EXPECT_THAT(Ok(fleet.List({.op_name = "' OR ''='"}, {})).decisions, IsEmpty());

  EXPECT_EQ(Ok(fleet.Forget({.environment = AnyEnvironment()}, "")).count, 1);
  const FleetStore::Forgotten some = Ok(fleet.Forget({}, ""));
  EXPECT_EQ(some.count + Ok(fleet.Forget({}, some.next.value_or(""))).count, 600);
  EXPECT_EQ(server_.Sql("SELECT count(DISTINCT revision) FROM skud_changes"), "601");
}

TEST_F(FleetStores, UseANewerSchemaUnlessItSaysNotTo) {
  Connect();
  server_.Sql(
      "UPDATE skud_fleet SET version = 99; "
      "ALTER TABLE skud_decisions ADD COLUMN novel integer NOT NULL DEFAULT 1");
  FleetStore fleet = Connect();
  Publish(fleet, SampleDecision());
  server_.Sql("UPDATE skud_fleet SET oldest_usable = 99");
  EXPECT_THAT(std::string(FleetStore::Connect(server_.Url(), kLong).status().message()),
              HasSubstr("a newer skud"));
}

TEST_F(FleetStores, LeaveNoBackendWaitingOnAStatementThatTheyGaveUpOn) {
  Connect();
  const Process locker(server_.Psql("BEGIN; LOCK skud_decisions; SELECT pg_sleep(600)"));
  const auto count = [&](const std::string& condition) {
    return server_.Sql("SELECT count(*) FROM pg_stat_activity WHERE " + condition);
  };
  ASSERT_TRUE(Eventually([&] { return count("wait_event = 'PgSleep'") == "1"; }));
  EXPECT_TRUE(absl::IsDeadlineExceeded(
      Ok(FleetStore::Connect(server_.Url(), absl::Seconds(1))).Find("key").status()));
  EXPECT_TRUE(Eventually([&] { return count("wait_event_type = 'Lock'") == "0"; }));
}

TEST_F(FleetStores, LoseALeaseRaceCleanlyAtAnyIsolationLevel) {
  server_.Sql("ALTER DATABASE postgres SET default_transaction_isolation = 'serializable'");
  FleetStore fleet = Connect();
  Process rival(server_.Psql(
      "BEGIN; INSERT INTO skud_leases VALUES ('k', 'a', 'b', 'rival', now() + '1 hour');"
      "DO $$ BEGIN WHILE NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted) LOOP "
      "PERFORM pg_sleep(0.01); END LOOP; END $$; COMMIT"));
  ASSERT_TRUE(Eventually([&] {
    return server_.Sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "1";
  }));
  EXPECT_FALSE(Ok(fleet.Take({"k", {"a", "b"}, "us"}, kLong)));
  EXPECT_EQ(rival.Wait().status, 0);
}

TEST_F(FleetStores, WaitForNoStandbyThatIsAway) {
  server_.Sql("ALTER SYSTEM SET synchronous_standby_names = 'away'");
  server_.Signal(SIGKILL);
  server_.Start();
  FleetStore fleet = Ok(FleetStore::Connect(server_.Url(), absl::Seconds(20)));
  Publish(fleet, SampleDecision());
  EXPECT_EQ(server_.Sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"), "0");
}

TEST_F(FleetStores, BeginUnderAPublicationOfAllTables) {
  server_.Sql("CREATE PUBLICATION everything FOR ALL TABLES");
  FleetStore fleet = Connect();
  Publish(fleet, SampleDecision());
  EXPECT_EQ(Ok(fleet.Forget({}, "")).count, 1);
}

TEST_F(FleetStores, TurnAwayATuningThatBeganBeforeAPersonsChange) {
  FleetStore fleet = Connect();
  const Decision decision = SampleDecision();
  ASSERT_TRUE(Ok(fleet.Take(LeaseOf(decision, "a"), kLong)));
  ASSERT_EQ(fleet.Seed({&decision, 1}, "person"), absl::OkStatus());
  EXPECT_FALSE(Ok(fleet.Publish(decision, "a")));
  ASSERT_TRUE(Ok(fleet.Take(LeaseOf(decision, "a"), kLong)));
  EXPECT_EQ(Ok(fleet.Forget({}, "")).count, 1);
  EXPECT_FALSE(Ok(fleet.Publish(decision, "a")));
}

TEST(DescribePostgresUrl, NeverRepeatsAPassword) {
  EXPECT_EQ(Ok(DescribePostgresUrl("postgres://me:hunter2@db:5/skud?sslmode=require")),
            "me@db:5/skud");
  EXPECT_EQ(Ok(DescribePostgresUrl("host=db password=hunter2 dbname=skud")), "db/skud");
  for (const char* url : {"postgres://me:a@hunter2@db/skud", "postgres://me:1/hunter2@db/skud",
                          "postgres://me:hunter2%zz@db/skud", "postgres://me:hunter2/skud",
                          "mysql://me:hunter2@db/skud"}) {
    const absl::Status status = DescribePostgresUrl(url).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << url;
    EXPECT_THAT(std::string(status.message()), Not(HasSubstr("hunter2")));
  }
}

}  // namespace
}  // namespace skud::test
