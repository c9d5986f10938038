#include "db/plan_set.h"

#include <gmock/gmock.h>

#include <random>

#include "absl/strings/str_replace.h"
#include "runtime/cpu/discovery.h"
#include "tests/support/decisions.h"
#include "tests/support/kernel_checks.h"
#include "tests/support/random_problem.h"

namespace skud::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::string Reformatted(const std::string& text) {
  PlanSet set = Ok(ParsePlanSet(text));
  EXPECT_THAT(set.skipped, IsEmpty());
  std::vector<Decision> decisions(set.lines.size());
  std::ranges::transform(set.lines, decisions.begin(), &PlanSet::Line::decision);
  return FormatPlanSet(decisions);
}

std::string Refusal(const std::string& text) {
  return std::string(ParsePlanSet(text).status().message());
}

const std::string kText = FormatPlanSet(std::vector{SampleDecision(2), SampleDecision(4)});

TEST(Keys, AndProblemsSurvivePrintingAndParsing) {
  for (int seed = 0; seed < 3000; ++seed) {
    const Task task = TaskOf(RandomProblem(seed), seed % 5 == 0 ? DescribeCpu() : PretendGpu());
    ASSERT_EQ(Ok(ParseKey(ToString(task.key), task.key.op)), task.key) << ToString(task.key);
    ASSERT_EQ(Ok(ParseProblem(ToString(task.call.problem))), task.call.problem);
  }
}

TEST(PlanSets, AreTheSameWhateverTheOrderTimesOrOrigin) {
  const Catalog catalog;
  std::map<std::string, Decision> distinct;
  for (int seed = 0; seed < 300; ++seed) {
    const Task task = TaskOf(RandomProblem(seed), PretendGpu());
    const std::vector<Candidate> candidates = Ok(catalog.Candidates(task));
    const Candidate& winner = candidates[seed % candidates.size()];
    const Decision decision{.key = task.key,
                            .environment = seed % 7 == 0 ? AnyEnvironment() : Environment{"k", "c"},
                            .problem = ToString(task.call.problem),
                            .sku = winner.sku,
                            .variant = winner.offer.variant,
                            .workspace_bytes = winner.recipe.workspace_bytes,
                            .provisional = seed % 3 == 0,
                            .measured_here = false};
    distinct[PlaceOf(decision)] = decision;
  }
  std::vector<Decision> decisions;
  decisions.reserve(distinct.size());
  for (const auto& [place, decision] : distinct) decisions.push_back(decision);
  const std::string text = FormatPlanSet(decisions);
  const PlanSet set = Ok(ParsePlanSet(text));
  EXPECT_TRUE(std::ranges::equal(set.lines, decisions, {}, &PlanSet::Line::decision));

  std::ranges::shuffle(decisions, std::mt19937(1));
  for (Decision& decision : decisions) {
    decision.time_us = 7;
    decision.tuned_at = absl::FromUnixSeconds(7);
    decision.measured_here = true;
  }
  EXPECT_EQ(FormatPlanSet(decisions), text);
}

TEST(PlanSets, AreReadHoweverTheyWereSavedOrJoined) {
  const size_t body = kText.find('\n') + 1;
  for (const std::string& text :
       {"\xEF\xBB\xBF" + absl::StrReplaceAll(kText, {{"\n", "\r\n"}}),
        "# reviewed\n\n" + absl::StrReplaceAll(kText, {{"\n{", " \n\n\t{"}}),
        kText.substr(0, kText.size() - 1), absl::StrCat(kText, "\xEF\xBB\xBF", kText),
        kText.substr(body) + kText.substr(0, body),
        absl::StrReplaceAll(kText, {{"{\"key\"", "{\"novel\":[1],\"key\""}})}) {
    EXPECT_EQ(Reformatted(text), kText);
  }
}

TEST(PlanSets, SkipEachBadLineByNumberAndKeepTheRest) {
  const std::string line = kText.substr(kText.rfind("{\"key\""));
  const auto with = [&](const char* from, const char* to) {
    return absl::StrReplaceAll(line, {{from, to}});
  };
  const PlanSet set = Ok(ParsePlanSet("<<<<<<< HEAD\n" + kText + with("v16", "v8") +
                                      with("cublas", "quantum") + with("\"op\":3", "\"op\":1e99") +
                                      with("|2x4", "|2x04") + std::string(100'000, '[') + "\n"));
  EXPECT_EQ(set.lines.size(), 2);
  EXPECT_THAT(set.skipped,
              ElementsAre(HasSubstr("line 1: "), HasSubstr("line 5: line 4 gives the same key"),
                          HasSubstr("line 6: unknown backend \"quantum\""), HasSubstr("line 7: "),
                          HasSubstr("is not a tuning key"), HasSubstr("line 9: ")));
}

TEST(PlanSets, RefuseWhatIsNoneOrIsNewer) {
  EXPECT_THAT(Refusal("flip u8:4 dims=0\n"), HasSubstr("not a plan set"));
  EXPECT_THAT(Refusal(""), HasSubstr("not a plan set"));
  EXPECT_THAT(Refusal({"{\0\"\0", 4}), HasSubstr("UTF-16"));
  EXPECT_THAT(Refusal(absl::StrReplaceAll(kText, {{"\"version\":1", "\"version\":2"}})),
              HasSubstr("a newer skud wrote it, in format 2"));
}

}  // namespace
}  // namespace skud::test
