#include "tuner/search/guided_search.h"

#include <algorithm>
#include <tuple>

#include "core/base/clock.h"
#include "core/base/log.h"
#include "core/base/status.h"
#include "tuner/search/contest.h"
#include "tuner/search/exploration.h"

namespace skud {
namespace {

// While nothing has worked, a search makes at least the first of these many trials whatever the
// time, and at most the second.
constexpr int kLeastFruitless = 4;
constexpr int kMostFruitless = 32;

double BestTimeOf(const std::vector<Trial>& trials) {
  double best = 0;
  for (const Trial& trial : trials) {
    if (trial.outcome == Outcome::kTimed && (best == 0 || trial.time_us < best))
      best = trial.time_us;
  }
  return best;
}

// In the order in which they were made.
absl::StatusOr<std::vector<Trial>> MakeTrials(const Task& task, const Space& space,
                                              const SearchParts& parts,
                                              const SearchLimits& limits) {
  const Environment environment = parts.catalog.EnvironmentOf(task);
  const std::string problem = ToString(task.call.problem);
  // Only the final race was in doubt.
  SKUD_ASSIGN_OR_RETURN(const std::optional<Decision> last,
                        parts.store.Find(task.key, environment));
  if (limits.is_thorough && last && BestTimeOf(last->trials) > 0) return last->trials;

  SKUD_ASSIGN_OR_RETURN(OpenSearch search, parts.store.FindSearch(task.key, environment));
  std::vector<Trial> elsewhere;
  if (std::exchange(search.problem, problem) != problem) elsewhere.swap(search.trials);
  if (elsewhere.empty()) elsewhere = TrialsElsewhere(task.key, parts.store, parts.peers);
  if (!search.trials.empty())
    LogInfo("resuming the search of ", problem, " after ", search.trials.size(), " trials");
  SKUD_ASSIGN_OR_RETURN(const CondemnedVariants condemned,
                        CondemnedVariants::For(task, parts.catalog, parts.store));
  const double points = space.is_small() ? static_cast<double>(space.List().size()) : space.size();

  const auto trials_left = [&, start = SteadyNow()] {
    const SearchBudget budget = limits.observer.budget().Completed(limits.budget);
    const auto made = static_cast<int>(search.trials.size());
    const double best_us = BestTimeOf(search.trials);
    limits.observer.report(
        {made, static_cast<int>(std::min<double>(budget.trials, points)), best_us});
    if (SteadyNow() - start > budget.time && (best_us > 0 || made >= kLeastFruitless)) return 0;
    return (best_us > 0 ? budget.trials : std::min(budget.trials, kMostFruitless)) - made;
  };
  const auto on_trial = [&](const Trial& trial) {
    if (trial.outcome != Outcome::kTimed && condemned.Against(trial.variant) == nullptr)
      SKUD_RETURN_IF_ERROR(Reject(task, trial, parts.catalog, parts.store));
    search.trials.push_back(trial);
    return parts.store.PutSearch(search, search.trials.size() - 1);
  };
  SKUD_RETURN_IF_ERROR(Explore({task, parts.catalog, space, condemned, space.Guesses(1),
                                std::move(elsewhere), trials_left, on_trial},
                               std::vector(search.trials), parts.runner));
  // There is nothing to go on from, and the cause may pass.
  if (BestTimeOf(search.trials) == 0)
    SKUD_RETURN_IF_ERROR(parts.store.PutSearch({task.key, environment}, 0));
  return std::move(search.trials);
}

// The default and the fastest few join the race, unless they are in it.
absl::Status RaceFinalists(const Task& task, const std::string& first_guess, TrialRunner& runner,
                           Contest& contest) {
  std::vector<Trial> timed = contest.trials();
  std::erase_if(timed, [](const Trial& trial) { return trial.outcome != Outcome::kTimed; });
  std::ranges::stable_sort(timed, {}, &Trial::time_us);
  TrialRunner::Names racing;
  for (const Entrant& entrant : contest.entrants()) racing.push_back(entrant.name);
  const size_t before = racing.size();
  for (size_t place = 0; place < timed.size(); ++place) {
    const std::string& name = timed[place].variant;
    if ((place < kFinalists || name == first_guess) && std::ranges::count(racing, name) == 0)
      racing.push_back(name);
  }
  if (racing.empty()) return absl::OkStatus();
  SKUD_RETURN_IF_ERROR(runner.Prepare(task, Values::kRandom, racing));
  // A trial that was resumed was checked by another worker, whose binary the daemon lacks.
  for (const std::string& name : std::span(racing).subspan(before))
    SKUD_RETURN_IF_ERROR(contest.CheckAndEnter(name));
  return contest.Race();
}

}  // namespace

std::vector<Trial> TrialsElsewhere(const Key& key, Store& store, Peers& peers) {
  using List = std::function<absl::StatusOr<Page>(const Filter&, const PageRequest&)>;
  const List places[] = {std::bind_front(&Store::List, &store),
                         std::bind_front(&Peers::List, &peers)};
  std::vector<std::pair<Decision, const List*>> known;
  for (const List& list : places) {
    for (Decision& one :
         list({.category = key.category, .op_name = key.op_name}, {}).value_or(Page()).decisions) {
      if (!one.is_pin() && (one.key.arch >= Arch::kSm75) == (key.arch >= Arch::kSm75))
        known.emplace_back(std::move(one), &list);
    }
  }
  if (known.empty()) return {};
  const auto& [nearest, list] = *std::ranges::min_element(known, {}, [&](const auto& entry) {
    const Decision& one = entry.first;
    return std::tuple(one.key.device_model != key.device_model, Distance(one.key, key),
                      absl::UnixEpoch() - one.tuned_at);
  });
  const Filter exactly{.key = ToString(nearest.key), .environment = nearest.environment};
  const Page page = (*list)(exactly, {.with_trials = true}).value_or(Page());
  // One that was imported has only its winner.
  if (page.decisions.empty() || page.decisions[0].trials.empty()) return {{nearest.variant.name()}};
  return page.decisions[0].trials;
}

absl::Status RaceTheBestOfGrid(const Task& task, const Space& grid, const SearchParts& parts,
                               SearchLimits limits, Contest& contest) {
  limits.budget = (limits.budget - parts.runner.spent()) / 2;
  const bool is_worth_it = limits.budget > absl::ZeroDuration() && !contest.IsAtTheLimit();
  if (!is_worth_it && !limits.observer.budget().is_stated()) return absl::OkStatus();
  SKUD_ASSIGN_OR_RETURN(std::vector<Trial> trials, MakeTrials(task, grid, parts, limits));
  for (Trial& trial : trials) {
    const auto known = std::ranges::find(contest.trials(), trial.variant, &Trial::variant);
    if (known == contest.trials().end()) {
      contest.trials().push_back(std::move(trial));
    } else if (known->outcome == Outcome::kPruned) {
      *known = std::move(trial);
    }
  }
  return RaceFinalists(task, "", parts.runner, contest);
}

absl::StatusOr<Decision> SearchGrid(const Task& task, const Space& grid, const SearchParts& parts,
                                    const SearchLimits& limits) {
  Contest contest(task, parts, absl::InfiniteDuration(), kLongRound);
  SKUD_ASSIGN_OR_RETURN(contest.trials(), MakeTrials(task, grid, parts, limits));
  if (contest.trials().empty()) return task.computation->WhyNoVariant(task);
  // The first that worked is the default.
  std::vector<std::string> guesses;
  for (const Trial& trial : contest.trials()) {
    if (trial.outcome == Outcome::kTimed) guesses.push_back(trial.variant);
  }
  const auto race = [&] { return RaceFinalists(task, guesses.front(), parts.runner, contest); };
  contest.set_guesses(guesses);
  if (!guesses.empty()) {
    SKUD_RETURN_IF_ERROR(contest.MeasureBandwidth());
    SKUD_RETURN_IF_ERROR(race());
  }
  return contest.Finish(race);
}

}  // namespace skud
