#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_replace.h"
#include "db/sqlite_store.h"
#include "tests/support/daemon.h"
#include "tests/support/decisions.h"
#include "tests/support/kernel_checks.h"

// Moving decisions between nodes, fixing them, and showing them.

namespace skud::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

const std::string kProblem = "fma f32:1024 f32:1024 f32:1024";
const std::string kOther = "flip u8:64 dims=0 --device cpu";
const std::string kPlain = "map/v1-u1-t256-pdl0";

class PlanSetCommands : public testing::Test {
 protected:
  static Daemon Node(const Words& flags = {}, Words settings = {}) {
    settings.emplace_back("SKUD_SABOTEURS=off");
    return Daemon("skud-emulated", flags, settings);
  }

  // A copy of the exported file, with one piece of text in place of another.
  std::string Edited(const std::string& from, const std::string& to) const {
    return tuner_.folder.Write("edited.jsonl", absl::StrReplaceAll(Slurp(file_), {{from, to}}));
  }

  void SetUp() override {
    winner_ = tuner_.Tune(kProblem)["variant"];
    tuner_.Tune(kOther);
    ASSERT_EQ(tuner_.Ctl("export " + file_).out, file_ + ": 2 decisions\n");
  }

  Daemon tuner_ = Node();
  const std::string file_ = tuner_.folder / "plans.jsonl";
  std::string winner_;
};

TEST_F(PlanSetCommands, AFrozenNodeServesWhatItImportedAndFailsOnAllElse) {
  const Daemon frozen = Node({"--frozen"});
  EXPECT_EQ(frozen.Ctl("import " + file_).out, "2 added, 0 replaced, 0 unchanged, 0 skipped\n");
  const Json plan = frozen.Tune(kProblem);
  EXPECT_EQ(plan["variant"], winner_);
  EXPECT_EQ(plan["source"], "PLAN_SOURCE_FLEET");
  EXPECT_EQ(frozen.Ask("import " + file_)["unchanged"], 2);
  EXPECT_EQ(frozen.Ctl("export -").out, Slurp(file_));

  for (const std::string& words : {std::string("plan tril u8:8x8 on_miss=default"),
                                   std::string("tune tril u8:8x8"), "tune --force " + kProblem}) {
    const Exit exit = frozen.Ctl(words);
    EXPECT_EQ(exit.status, 1);
    EXPECT_THAT(exit.err, HasSubstr("frozen"));
  }
  EXPECT_EQ(frozen.Count("tunings_finished") + frozen.Count("tunings_queued"), 0);
  EXPECT_THAT(frozen.process().err(), HasSubstr("has no decision for tril u8:8x8"));
}

TEST_F(PlanSetCommands, AFrozenNodeMayServeDefaultsAndStillNeverTunes) {
  const Daemon frozen = Node({"--serve-defaults", "--frozen"});
  const Json plan = frozen.Tune(kProblem);
  EXPECT_EQ(plan["source"], "PLAN_SOURCE_DEFAULT");
  EXPECT_THAT(plan["note"].get<std::string>(), HasSubstr("frozen"));
  EXPECT_EQ(frozen.Ctl("plan " + kProblem + " on_miss=fail").status, 1);
  EXPECT_EQ(frozen.Ask("queue")["jobs"].size(), 0);
}

TEST_F(PlanSetCommands, AFileThatCannotBeUsedIsAFailure) {
  const Exit skipped = tuner_.Ctl("import " + Edited("\"variant\":\"", "\"variant\":\"?"));
  EXPECT_EQ(skipped.status, 2);
  EXPECT_THAT(skipped.err, HasSubstr("every line was skipped"));
  for (const char* line : {"<<<<<<< HEAD\n", "{\"key\": 7}\n"}) {
    EXPECT_EQ(tuner_
                  .Ctl("diff --exit-code " + file_ + " " +
                       tuner_.folder.Write("merged", Slurp(file_) + line))
                  .status,
              2);
  }
}

TEST_F(PlanSetCommands, ExportKeepsAFilesModeAndTellsOfProvisionalDecisions) {
  namespace fs = std::filesystem;
  const Daemon node = Node({"--frozen"});
  node.Ask("import " + Edited("\"provisional\":false", "\"provisional\":true"));
  node.Ask("pin " + kProblem);
  EXPECT_EQ(node.Ask("list --provisional")["plans"].size(), 2);
  fs::permissions(file_, fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_THAT(node.Ctl("export " + file_).err, HasSubstr("2 provisional decisions"));
  EXPECT_EQ(fs::status(file_).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(PlanSetCommands, ExplainSaysWhatAPinCosts) {
  const Json trials = tuner_.Ask("explain " + kProblem)["trials"];
  const auto slower = std::ranges::max_element(
      trials, {}, [](const Json& trial) { return trial["time_us"].get<double>(); });
  tuner_.Ask("pin " + kProblem + " --variant " + slower->at("variant").get<std::string>());
  const std::string explained = tuner_.Ctl("explain " + kProblem).out;
  EXPECT_THAT(explained, ContainsRegex("is pinned. It takes [0-9.]+ times as long as " + winner_));
  EXPECT_THAT(explained, Not(HasSubstr("too close to call")));
}

TEST_F(PlanSetCommands, ImportCountsAnUnusableRowAndTakesTheOthers) {
  const Daemon node = Node();
  const Exit exit = node.Ctl("import " + Edited(winner_, "map/v999"));
  EXPECT_EQ(exit.status, 0);
  EXPECT_EQ(exit.out, "1 added, 0 replaced, 0 unchanged, 1 skipped\n");
  EXPECT_THAT(exit.err, HasSubstr("skipped line 3: variant \"map/v999\""));
  EXPECT_EQ(node.Tune(kOther)["source"], "PLAN_SOURCE_FLEET");
  EXPECT_EQ(node.Ctl("import " + node.folder.Write("w.txt", kProblem)).status, 2);
}

TEST_F(PlanSetCommands, AnImportedKernelThatIsWrongIsNeverServed) {
  const Daemon frozen = Node({"--frozen"});
  ASSERT_EQ(frozen.Ask("import " + Edited(winner_, "saboteur/off1"))["added"], 2);
  const Exit exit = frozen.Ctl("plan " + kProblem);
  EXPECT_EQ(exit.status, 1);
  EXPECT_THAT(exit.err, HasSubstr("rejected as wrong"));
}

TEST_F(PlanSetCommands, AnotherEnvironmentsPlansAreHintsThatRaceFirst) {
  const Daemon upgraded = Node({}, {"SKUD_EMULATED_COMPILER=2"});
  EXPECT_THAT(upgraded.Ctl("import " + Edited(winner_, kPlain)).err,
              HasSubstr("1 decision will not be served here"));
  const Json explained = upgraded.Ask("explain " + kProblem);
  EXPECT_EQ(explained["plan"]["source"], "PLAN_SOURCE_TUNED");
  EXPECT_EQ(explained["trials"][0]["variant"], kPlain);
  EXPECT_EQ(explained["trials"][0]["outcome"], "OUTCOME_TIMED");
}

TEST_F(PlanSetCommands, DiffShowsChangedWinnersAndNeedsNoDaemon) {
  const std::string later = tuner_.folder / "later.jsonl";
  tuner_.Tune(kProblem + " --force");
  tuner_.Ask("export " + later);
  EXPECT_EQ(Slurp(later), Slurp(file_));
  tuner_.Ask("forget " + kOther);
  tuner_.Ask("pin " + kProblem);
  EXPECT_EQ(tuner_.Ask("import " + Edited(winner_, kPlain))["replaced"], 1);
  tuner_.Stop();
  tuner_.Ask("export " + later + " --op fma --db " + tuner_.database);

  const Exit exit = tuner_.Ctl("diff " + file_ + " " + later);
  EXPECT_EQ(exit.status, 0);
  EXPECT_THAT(exit.out, ContainsRegex("\n-  flip u8:64 dims=0 .* map/[^ ]+ +-\n"));
  EXPECT_THAT(exit.out, ContainsRegex("\n~  fma .* " + winner_ + " +" + kPlain + "\n"));
  EXPECT_THAT(exit.out, ContainsRegex("\n\\+  fma .* " + winner_ + " +" + winner_ +
                                      " \\(pinned over " + kPlain + "\\)\n3 differences"));
  EXPECT_EQ(tuner_.Ask("diff " + file_ + " " + later)["differences"][1]["after"][0], kPlain);
  EXPECT_EQ(tuner_.Ctl("diff --exit-code " + file_ + " " + later).status, 1);
  EXPECT_EQ(tuner_.Ctl("diff --exit-code " + file_ + " " + Edited("NVRTC", "Newer")).status, 0);
  EXPECT_THAT(tuner_.Ctl("export " + tuner_.database + " --db " + tuner_.database).err,
              HasSubstr("is a database"));
}

TEST_F(PlanSetCommands, APinHoldsThroughTuningAndUpgradesUntilItIsForgotten) {
  EXPECT_EQ(tuner_.Ctl("pin --variant saboteur/off1 " + kProblem).status, 1);
  EXPECT_EQ(tuner_.Ctl("pin --variant map/v999 " + kProblem).status, 2);
  EXPECT_THAT(tuner_.Ctl("pin --fleet " + kProblem).err, HasSubstr("no --fleet"));
  EXPECT_EQ(tuner_.Ask("pin --variant " + kPlain + " " + kProblem)["source"], "PLAN_SOURCE_PINNED");
  EXPECT_EQ(tuner_.Tune("fma f32:1000 f32:1000 f32:1000 --force")["variant"], kPlain);

  const Daemon upgraded = Node({"--frozen"}, {"SKUD_EMULATED_COMPILER=2"});
  tuner_.Ask("export --pinned " + file_);
  EXPECT_EQ(upgraded.Ask("import " + file_)["added"], 1);
  EXPECT_EQ(upgraded.Ask("plan " + kProblem)["source"], "PLAN_SOURCE_PINNED");

  EXPECT_EQ(tuner_.Ctl("forget --pinned " + kProblem).out, "forgot 1 pin\n");
  EXPECT_EQ(tuner_.Ask("plan " + kProblem)["variant"], winner_);
}

TEST_F(PlanSetCommands, APinThatFailsVerificationGivesWayToTheWinnerWithANote) {
  tuner_.Ask("pin --variant " + kPlain + " " + kProblem);
  tuner_.Ask("export --pinned " + file_);
  const Daemon node = Node();
  node.Ask("import " + Edited(kPlain, "saboteur/off1"));
  const Json plan = node.Tune(kProblem);
  EXPECT_EQ(plan["variant"], winner_);
  EXPECT_THAT(plan["note"].get<std::string>(), HasSubstr("the pin failed"));
}

TEST(Workloads, OfAFrozenNodesMissesCanBeTunedElsewhereAndBroughtBack) {
  Daemon frozen("skud", {"--frozen"});
  for (const char* problem : {"TRIL uint8:8x8", "flip u8:64 dims=0 bit_stable=true", "tril u8:8x8",
                              "flip u8:48 dims=0 bit_stable=true", "flip u8:4 dims=7"}) {
    EXPECT_NE(frozen.Ctl(std::string("plan ") + problem).status, 0);
  }
  frozen.Restart();
  EXPECT_EQ(frozen.Ctl("workload").out, "flip u8:64 dims=0 bit_stable=true\ntril u8:8x8\n");
  const std::string asked = frozen.folder / "asked.txt";
  EXPECT_EQ(frozen.Ask("workload -o " + asked)["problems"], 2);

  const Daemon elsewhere;
  elsewhere.Ask("tune -f " + asked);
  elsewhere.Ask("export " + frozen.folder / "plans.jsonl");
  frozen.Ask("import " + frozen.folder / "plans.jsonl");
  EXPECT_EQ(frozen.Ask("tune -f " + asked)["plans"].size(), 2);
}

TEST(Reports, ShowEachRaceAndKeepStoredTextAsText) {
  const TempFolder folder;
  Decision decision = SampleDecision();
  decision.problem = "<img src=x onerror=alert(1)>";
  decision.environment.compiler = "</dl><iframe>";
  decision.bytes_moved = 2'625'000;
  decision.trials[1].detail = "<b>&amp;";
  decision.trials.push_back({"\"><svg/onload=1>", Outcome::kTimed, 2.5, 0.02, 4});
  ASSERT_EQ(Ok(SqliteStore::OpenForWriting(folder / "db"))->Put(decision), absl::OkStatus());
  ASSERT_EQ(Process({Sibling("skuctl"), "report", "--db", folder / "db", "-o", folder / "r.html"})
                .Wait()
                .status,
            0);
  const std::string html = Slurp(folder / "r.html");
  for (const char* markup : {"<img", "<script", "<iframe", "<svg", "<b>&", "http:", "https:"})
    EXPECT_THAT(html, Not(HasSubstr(markup)));
  for (const char* shown : {"&lt;img src=x", "&lt;b&gt;&amp;amp;", ">2.00&times;<", ">50%<",
                            ">winner<td><span class=\"bar\" style=\"width:100.0%\">",
                            ">default<td><span class=\"bar\" style=\"width:50.0%\">", ">wrong<"}) {
    EXPECT_THAT(html, HasSubstr(shown));
  }
}

}  // namespace
}  // namespace skud::test
