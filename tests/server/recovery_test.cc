#include <gmock/gmock.h>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tests/support/fleet.h"

// The recipes of docs/fleet.md, as they are written there, with nodes live.

namespace skud::test {
namespace {

using testing::HasSubstr;

const std::string kPinned = "flip u8:64 dims=0";
const std::string kTuned = "tril u8:8x8";

// The manual's block of code that holds this text.
std::string Recipe(const std::string& text) {
  const std::vector<std::string> parts =
      absl::StrSplit(Slurp(SKUD_SOURCES "/docs/fleet.md"), "```");
  for (size_t i = 1; i < parts.size(); i += 2) {
    if (parts[i].find(text) != std::string::npos) return parts[i].substr(parts[i].find('\n') + 1);
  }
  throw std::runtime_error("the manual has no recipe with " + text);
}

class Recovery : public FleetTest {
 protected:
  Recovery() { Do(Recipe("createuser")); }

  void Do(const std::string& script) const {
    const Exit exit = postgres_.Shell(script, files_);
    EXPECT_EQ(exit.status, 0) << script << exit.err;
  }

  std::string Sql(const std::string& sql, const std::string& role = "skud") const {
    files_.Write("script.sql", sql);
    const Exit exit =
        postgres_.Shell("psql -XqAt -v ON_ERROR_STOP=1 -f script.sql skud " + role, files_);
    EXPECT_EQ(exit.status, 0) << sql << exit.err;
    return exit.out;
  }

  Daemon NodeAt(const std::string& url) const {
    return Join("skud", {"--fleet", url, "--lease", "2"});
  }
  Daemon Node(const std::string& role = "skud") const {
    return NodeAt(postgres_.Url(role, "skud"));
  }

  // The changes that a recovery must not lose.
  void Change(const Daemon& node) {
    ASSERT_TRUE(Becomes(node, "UP"));
    winner_ = node.Tune(kTuned)["variant"];
    node.Ask("pin --fleet --variant loop/t1-b16 " + kPinned);
  }

  void ExpectAgreement(const Daemon& old, const std::string& url) const {
    EXPECT_TRUE(Eventually([&] {
      const Exit listed = old.Ctl("export --fleet -");
      return listed.status == 0 && listed.out == old.Ctl("export -").out;
    }));
    const Daemon fresh = NodeAt(url);
    ASSERT_TRUE(Becomes(fresh, "UP"));
    for (const Daemon* node : {&old, &fresh}) {
      EXPECT_EQ(Served(*node, kPinned), "loop/t1-b16");
      EXPECT_EQ(Served(*node, kTuned), winner_);
    }
  }

  const TempFolder files_;
  const std::string url_ = postgres_.Url("skud", "skud");
  std::string winner_;
};

TEST_F(Recovery, AnEmptyDatabaseIsRefilledWithWinnersAndPins) {
  const Daemon node = Node();
  Change(node);
  Do("dropdb --force skud; createdb --owner=skud skud");
  ExpectAgreement(node, url_);
}

TEST_F(Recovery, ATruncatedTableIsRefilled) {
  const Daemon node = Node();
  Change(node);
  Sql("TRUNCATE skud_decisions");
  ExpectAgreement(node, url_);
}

TEST_F(Recovery, ARestoredBackupLosesNothingThatANodeHas) {
  Daemon node = Node();
  ASSERT_TRUE(Becomes(node, "UP"));
  node.Tune(kTuned);
  node.Ask("forget --fleet " + kTuned);
  node.Ask("pin --fleet --variant loop/t1-b0 " + kPinned);
  Do(Recipe("pg_dump"));
  Change(node);
  Do(Recipe("pg_restore"));
  ExpectAgreement(node, url_);

  // Nor if the node is stopped meanwhile; and a later forget still reaches it.
  node.Stop();
  Do(Recipe("pg_restore"));
  node.Start();
  ExpectAgreement(node, url_);
  EXPECT_EQ(Sql("SELECT count(*) FROM skud_fleet"), "1\n");
  node.Stop();
  Sql("DELETE FROM skud_decisions");
  node.Start();
  EXPECT_TRUE(Eventually([&] { return node.Count("decisions") == 0; }));
}

TEST_F(Recovery, ABackupLoadsThoughNodesHaveBegunAFleetInItsPlace) {
  Change(Node());
  Do(Recipe("pg_dump") + "dropdb --force skud; createdb --owner=skud skud");
  const Daemon fresh = Node();
  ASSERT_TRUE(Becomes(fresh, "UP"));
  Do(Recipe("pg_restore"));
  EXPECT_TRUE(Eventually(
      [&] { return Served(fresh, kPinned) == "loop/t1-b16" && Served(fresh, kTuned) == winner_; }));
  ExpectAgreement(fresh, url_);
}

TEST_F(Recovery, APromotedReplicaThatWasBehindIsRefilled) {
  Node().Ask("pin --fleet --variant loop/t1-b0 " + kPinned);
  PostgresServer replica(&postgres_);
  const Daemon reader = NodeAt(replica.Url("skud", "skud"));
  ASSERT_TRUE(Becomes(reader, "READ_ONLY"));
  EXPECT_EQ(Served(reader, kPinned), "loop/t1-b0");
  replica.Signal(SIGKILL);

  const auto escaped = [](const PostgresServer& server) {
    return absl::StrReplaceAll(server.host(), {{"/", "%2F"}}) + ":5432";
  };
  const std::string url = absl::StrReplaceAll(
      Recipe("target_session_attrs"),
      {{"db1.example", escaped(postgres_)}, {"db2.example", escaped(replica)}, {"\n", ""}});
  const Daemon node = NodeAt(url);
  Change(node);
  postgres_.Signal(SIGKILL);
  replica.Start();
  ASSERT_EQ(replica.Shell(Recipe("pg_promote"), files_).status, 0);
  ExpectAgreement(node, url);
  EXPECT_TRUE(Eventually([&] { return Served(reader, kPinned) == "loop/t1-b16"; }));
}

TEST_F(Recovery, OtherRolesJoinWhereverTheTablesAre) {
  for (const std::string schema : {"public", "skud"}) {
    Do("dropdb --force skud; dropuser --if-exists skud_reader; dropuser --if-exists skud_writer;"
       "createdb --owner=skud skud");
    if (schema == "skud") Sql("CREATE SCHEMA AUTHORIZATION skud");
    const Daemon owner = Node();
    ASSERT_TRUE(Becomes(owner, "UP"));
    // Where they could found a fleet of their own.
    Sql(absl::StrReplaceAll(Recipe("skud_reader"), {{"public", schema}}) +
            "CREATE SCHEMA AUTHORIZATION skud_reader; CREATE SCHEMA AUTHORIZATION skud_writer",
        "postgres");
    Change(Node("skud_writer"));
    const Daemon reader = Node("skud_reader");
    ASSERT_TRUE(Becomes(reader, "READ_ONLY"));
    EXPECT_EQ(Served(reader, kPinned), "loop/t1-b16");
    EXPECT_EQ(Served(owner, kTuned), winner_);
  }
  Sql("REVOKE USAGE ON SCHEMA skud FROM skud_reader");
  const Daemon barred = Node("skud_reader");
  ASSERT_TRUE(Becomes(barred, "DOWN"));
  EXPECT_THAT(barred.Ctl("status").out, HasSubstr("GRANT USAGE ON SCHEMA skud"));
}

TEST_F(Recovery, NodesShareAPoolerThatHidesARestoreFromThem) {
  const TempFolder pooler;
  const std::string settings =
      absl::StrReplaceAll(Recipe("pool_mode"), {{"db.example", postgres_.host()}}) +
      "unix_socket_dir = " + pooler.path().string() +
      "\nauth_type = trust\nauth_file = " + pooler.Write("users", "\"skud\" \"\"\n") + "\n";
  const Process running(
      Unprivileged({"/usr/sbin/pgbouncer", pooler.Write("ini", settings)}, pooler));
  const std::string url = "postgresql://skud@/skud?port=6432&host=" + pooler.path().string();
  const Daemon node = NodeAt(url);
  ASSERT_TRUE(Becomes(node, "UP"));
  Do(Recipe("pg_dump"));
  Change(node);
  Do(Recipe("pg_restore"));
  ExpectAgreement(node, url);
}

}  // namespace
}  // namespace skud::test
