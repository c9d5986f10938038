#include "tuner/search/function_search.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/base/clock.h"
#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/plan/function.h"
#include "tuner/search/contest.h"
#include "tuner/search/exploration.h"

namespace skud {
namespace {

// Nothing is timed before so many results are in, since the first may be the odd one.
constexpr int kQuorum = 3;

class FunctionSearcher {
 public:
  FunctionSearcher(const FunctionSearch& search, const TakeStep& take)
      : search_(search),
        space_(search.configurations.space),
        take_(take),
        strategy_(space_, Hash64(ToString(search.key)), search.first,
                  ResultsOf(search.elsewhere, space_)) {}

  absl::Status Explore() {
    const SearchBudget budget = search_.budget.Completed(SearchBudget::kMostTime);
    const absl::Time end = SteadyNow() + budget.time;
    while (static_cast<double>(tried_.size()) < search_.configurations.count) {
      const bool is_owed = tried_.size() < search_.first.size() ||
                           (voters_ < kQuorum && std::ssize(tried_) < SearchBudget::kUsualTrials);
      if (!is_owed && (std::ssize(tried_) >= budget.trials || SteadyNow() > end)) break;
      const std::optional<Point> point = strategy_.Ask();
      if (!point) break;
      SKUD_RETURN_IF_ERROR(Check(*point));
      if (voters_ >= kQuorum) SKUD_RETURN_IF_ERROR(TimeTheMajority());
    }
    SKUD_RETURN_IF_ERROR(TimeTheMajority());
    const int majority = Majority();
    for (Tried& one : tried_) {
      if (!one.runs() || one.result == majority) continue;
      one.trial = {.variant = one.trial.variant,
                   .outcome = Outcome::kWrong,
                   .error = one.trial.error,
                   .detail = absl::StrCat("its result is unlike that of ",
                                          Counted(votes_[majority], "other"))};
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Decision> Decide() {
    for (;;) {
      const std::vector<Tried*> finalists = Finalists();
      if (finalists.empty()) {
        const Trial& first = tried_.front().trial;
        return absl::FailedPreconditionError(absl::StrCat(
            "every configuration was rejected, such as ", first.variant, ": ", first.detail));
      }
      SKUD_ASSIGN_OR_RETURN(const std::vector<Entrant> entrants, Race(finalists));
      const std::optional<Winner> winner = PickWinner(entrants);
      if (!winner) continue;
      Decision decision{.key = search_.key,
                        .sku = FunctionSku(search_.key),
                        .variant = space_.VariantAt(finalists[winner->index]->point),
                        .time_us = finalists[winner->index]->trial.time_us,
                        .default_time_us = finalists[0]->trial.time_us,
                        .provisional = IsDisturbed(
                            {.is_gpu = search_.key.arch >= Arch::kSm75, .noise = Noise(entrants)})};
      for (const Tried& one : tried_) decision.trials.push_back(one.trial);
      return decision;
    }
  }

 private:
  struct Tried {
    Point point;
    Trial trial;
    int result = 0;
    bool is_told = false;

    bool runs() const { return trial.outcome == Outcome::kTimed; }
  };

  absl::Status Check(const Point& point) {
    const Variant variant = space_.VariantAt(point);
    Tried& one = tried_.emplace_back(Tried{point, {variant.name()}});
    const auto verdict = std::ranges::find(search_.condemned, one.trial.variant, &Trial::variant);
    if (verdict != search_.condemned.end()) {
      one.trial = *verdict;
      return absl::OkStatus();
    }
    SKUD_ASSIGN_OR_RETURN(const StepReport report, take_(TrialStep::kCheck, variant));
    one.trial.outcome = report.outcome;
    one.trial.error = report.error;
    one.trial.detail = report.detail;
    one.result = report.result;
    if (!one.runs()) return absl::OkStatus();
    ++votes_[one.result];
    ++voters_;
    return absl::OkStatus();
  }

  int Majority() {
    const Tried* leader = nullptr;
    for (const Tried& one : tried_) {
      if (one.runs() && (leader == nullptr || votes_[one.result] > votes_[leader->result]))
        leader = &one;
    }
    return leader != nullptr ? leader->result : 0;
  }

  // Adds one to the entrant's, unless the configuration fails.
  absl::Status Sample(Tried& one, Entrant& entrant) {
    SKUD_ASSIGN_OR_RETURN(const StepReport report,
                          take_(TrialStep::kTime, space_.VariantAt(one.point)));
    if (report.outcome != Outcome::kTimed) {
      one.trial = {
          .variant = one.trial.variant, .outcome = report.outcome, .detail = report.detail};
      return absl::OkStatus();
    }
    entrant.samples_us.push_back(std::max(report.time_us, 1e-3));
    one.trial.time_us = TypicalTime(entrant.samples_us);
    one.trial.spread = Noise({&entrant, 1});
    one.trial.samples = static_cast<int>(entrant.samples_us.size());
    return absl::OkStatus();
  }

  // Just well enough to guide the search.
  absl::Status TimeTheMajority() {
    const int majority = Majority();
    for (Tried& one : tried_) {
      const auto counts = [&] { return one.runs() && one.result == majority; };
      if (one.trial.samples == 0) {
        for (Entrant entrant; counts() && WantsASample(entrant, best_us_);)
          SKUD_RETURN_IF_ERROR(Sample(one, entrant));
      }
      if (counts()) best_us_ = std::min(best_us_, one.trial.time_us);
      if (!std::exchange(one.is_told, true))
        strategy_.Tell({one.point, counts() ? one.trial.time_us : HUGE_VAL});
    }
    return absl::OkStatus();
  }

  // The default, which is the first that runs, and then the fastest few.
  std::vector<Tried*> Finalists() {
    std::vector<Tried*> finalists;
    for (Tried& one : tried_) {
      if (one.runs()) finalists.push_back(&one);
    }
    if (finalists.empty()) return finalists;
    std::ranges::stable_sort(finalists.begin() + 1, finalists.end(), {},
                             [](const Tried* one) { return one->trial.time_us; });
    finalists.resize(std::min(finalists.size(), 1 + kFinalists));
    return finalists;
  }

  // In interleaved rounds. Empty if one of them fails.
  absl::StatusOr<std::vector<Entrant>> Race(const std::vector<Tried*>& finalists) {
    std::vector<Entrant> entrants;
    entrants.reserve(finalists.size());
    for (const Tried* one : finalists)
      entrants.push_back({.name = one->trial.variant, .is_default = entrants.empty()});
    for (const auto next_round : {NextRound, NextExtraRound}) {
      const absl::Time end = SteadyNow() + kLongRound / 2;
      const auto is_new = [&](size_t i) { return entrants[i].samples_us.size() < 3; };
      for (auto round = next_round(entrants); !round.empty(); round = next_round(entrants)) {
        if (SteadyNow() > end && std::ranges::none_of(round, is_new)) break;
        for (const size_t i : round) {
          SKUD_RETURN_IF_ERROR(Sample(*finalists[i], entrants[i]));
          if (!finalists[i]->runs()) return std::vector<Entrant>();
        }
      }
    }
    return entrants;
  }

  const FunctionSearch& search_;
  const Space& space_;
  const TakeStep& take_;
  Strategy strategy_;
  std::vector<Tried> tried_;
  std::map<int, int> votes_;  // By result.
  int voters_ = 0;
  double best_us_ = HUGE_VAL;
};

}  // namespace

absl::StatusOr<Decision> SearchFunction(const FunctionSearch& search, const TakeStep& take) {
  FunctionSearcher searcher(search, take);
  SKUD_RETURN_IF_ERROR(searcher.Explore());
  return searcher.Decide();
}

}  // namespace skud
