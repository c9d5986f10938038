#include <gmock/gmock.h>

#include <cmath>
#include <future>
#include <set>
#include <stdexcept>

#include "skud/client.h"
#include "tests/support/daemon.h"
#include "tests/support/fleet.h"
#include "tests/support/results.h"

namespace skud::test {
namespace {

using testing::HasSubstr;
using Verdict = StepResult::Verdict;

class Autotune : public testing::Test {
 protected:
  // The best is at A=17 and B=5.
  static StepResult Bowl(FunctionStep /*step*/, const Configuration& settings) {
    return {.time_us = 10 + std::pow(std::stoi(settings.at("A")) - 17, 2) +
                       std::pow(std::stoi(settings.at("B")) - 5, 2)};
  }

  static std::vector<std::string> UpTo(int last) {
    std::vector<std::string> values;
    for (int i = 1; i <= last; ++i) values.push_back(std::to_string(i));
    return values;
  }

  Daemon daemon_;
  const Client client_ = Ok(Client::Connect({.address = daemon_.address}));
  TunedFunction function_{.problem = "test.bowl x=f32:1000",
                          .parameters = {{"A", UpTo(20)}, {"B", UpTo(8)}}};
};

TEST_F(Autotune, SearchesALargeGridWithinItsRestrictionsAndOnlyOnce) {
  function_.parameters = {{"A", UpTo(200)}, {"B", UpTo(200)}};
  function_.restrictions = {"B <= A"};
  std::set<Configuration> tried;
  const FunctionChoice first = Ok(client_.Autotune(function_, [&](auto step, const auto& settings) {
    EXPECT_LE(std::stoi(settings.at("B")), std::stoi(settings.at("A")));
    EXPECT_EQ(tried.insert(settings).second, step == FunctionStep::kCheck);
    return Bowl(step, settings);
  }));
  EXPECT_EQ(tried.size(), 100);
  EXPECT_LT(first.plan.time_us(), 20);  // About one in 700 is as good.
  EXPECT_EQ(first.plan.source(), PlanSource::kTuned);

  daemon_.Restart();
  function_.problem = "test.bowl x=f32:600";
  const FunctionChoice again = Ok(client_.Autotune(function_, nullptr));
  EXPECT_EQ(again.configuration, first.configuration);
  EXPECT_EQ(again.plan.source(), PlanSource::kCache);
}

TEST_F(Autotune, TheMajorityOutvotesAFastDefault) {
  function_.parameters = {{"A", UpTo(5)}};
  const FunctionChoice choice = Ok(client_.Autotune(function_, [](auto step, const auto& settings) {
    const int a = std::stoi(settings.at("A"));
    EXPECT_TRUE(step == FunctionStep::kCheck || a > 2);
    return StepResult{a == 2 ? Verdict::kFailed : Verdict::kRan, a == 1 ? 7 : 0, 10.0 * a};
  }));
  EXPECT_EQ(choice.configuration.at("A"), "3");
  EXPECT_THAT(daemon_.Ctl("explain test.bowl x=f32:1024").out,
              HasSubstr("unlike that of 3 others"));
}

TEST_F(Autotune, AnExceptionIsThrownOnAndBlamesNoConfiguration) {
  const auto fail = [](auto, const auto&) -> StepResult { throw std::runtime_error("no"); };
  for (int i = 0; i < 3; ++i)
    EXPECT_THROW(client_.Autotune(function_, fail).ok(), std::runtime_error);
  EXPECT_TRUE(daemon_.Ask("status")["condemnations"].empty());
}

TEST_F(Autotune, AStoppingDaemonBlamesNoConfiguration) {
  for (int i = 0; i < 2; ++i) {
    const auto restart = [&](auto step, const auto& settings) {
      daemon_.Restart();
      return Bowl(step, settings);
    };
    EXPECT_EQ(client_.Autotune(function_, restart).status().code(), StatusCode::kUnavailable);
  }
  EXPECT_TRUE(daemon_.Ask("status")["condemnations"].empty());
}

class NoisyFunction : public FleetTest {
 protected:
  using Take = std::function<StepResult(FunctionStep, const Configuration&)>;

  // In a noisy race, every other sample of a configuration takes twice as long.
  static Take Racing(const std::string& fastest, bool is_noisy, const std::string& wrong = "") {
    return [=, samples = std::map<std::string, int>()](auto, const auto& settings) mutable {
      const std::string& a = settings.at("A");
      const int slowdown = is_noisy ? 1 + ++samples[a] % 2 : 1;
      return StepResult{a == wrong ? Verdict::kWrong : Verdict::kRan, 0,
                        (a == fastest ? 10.0 : 1000.0) * slowdown};
    };
  }

  // Such as "2 provisional".
  static std::string Choice(const Daemon& node, const Take& take) {
    const FunctionChoice choice =
        Ok(Ok(Client::Connect({.address = node.address}))
               .Autotune({.problem = "test.noisy", .parameters = {{"A", {"1", "2", "3"}}}}, take));
    return choice.configuration.at("A") + (choice.plan.provisional() ? " provisional" : "");
  }

  Daemon Eager() const { return Join("skud", {"--retry-delay", "0.001"}); }
};

TEST_F(NoisyFunction, IsRacedAgainOnlyAfterTheDelayByACallerThatCanTry) {
  const Daemon patient = Join();
  const Daemon eager = Eager();
  ASSERT_TRUE(Becomes(patient, "UP") && Becomes(eager, "UP"));
  EXPECT_EQ(Choice(patient, Racing("2", true)), "2 provisional");
  EXPECT_EQ(Choice(patient, Racing("3", false)), "2 provisional");
  EXPECT_EQ(Choice(eager, nullptr), "2 provisional");
  EXPECT_EQ(Choice(eager, Racing("3", false)), "3");
  EXPECT_TRUE(Eventually([&] { return Choice(patient, nullptr) == "3"; }));
}

TEST_F(NoisyFunction, OneOfManyCallersRacesAgainAndASecondNoisyRaceKeepsTheWinner) {
  const Daemon one = Eager();
  const Daemon other = Eager();
  ASSERT_TRUE(Becomes(one, "UP") && Becomes(other, "UP"));
  EXPECT_EQ(Choice(one, Racing("2", true)), "2 provisional");
  std::vector<std::future<std::string>> callers;
  for (const Daemon* node : {&one, &other, &one, &other})
    callers.push_back(std::async(std::launch::async, Choice, std::cref(*node), Racing("3", true)));
  for (auto& caller : callers) EXPECT_EQ(caller.get(), "2");
  EXPECT_EQ(one.Count("tunings_finished") + other.Count("tunings_finished"), 2);
}

TEST_F(NoisyFunction, AWinnerThatProvesWrongIsReplacedEvenByANoisyRace) {
  const Daemon node = Eager();
  EXPECT_EQ(Choice(node, Racing("2", true)), "2 provisional");
  EXPECT_EQ(Choice(node, Racing("3", true, "2")), "3");
}

TEST_F(Autotune, RefusesBadFunctionsByName) {
  const auto message = [&](const TunedFunction& function) {
    return client_.Autotune(function, Bowl).status().message();
  };
  EXPECT_THAT(message({.problem = "bowl", .configurations = {{{"A", "1"}}}}),
              HasSubstr("images.blur"));
  EXPECT_THAT(message({.problem = "a.b n", .configurations = {{{"A", "1"}}}}),
              HasSubstr("name=value"));
  EXPECT_THAT(message({.problem = "a.b"}), HasSubstr("1 to 16384 configurations"));
  EXPECT_THAT(message({.problem = "a.b", .configurations = {{{"A", "1"}}, {{"B", "1"}}}}),
              HasSubstr("other names"));
  EXPECT_THAT(message({.problem = "a.b", .parameters = {{"A", {"a b"}}}}), HasSubstr("one word"));
  EXPECT_THAT(message({.problem = "a.b", .parameters = {{"A", {"1"}}}, .restrictions = {"A > 1"}}),
              HasSubstr("no configuration meets"));
  EXPECT_THAT(message({.problem = "a.b",
                       .parameters = {{"A", {"1"}}},
                       .gpu_model = "x|y",
                       .compute_capability = 90}),
              HasSubstr("makes no key"));
}

}  // namespace
}  // namespace skud::test
