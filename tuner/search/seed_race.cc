#include "tuner/search/seed_race.h"

#include <algorithm>

#include "core/base/status.h"
#include "tuner/search/contest.h"
#include "tuner/search/guided_search.h"
#include "tuner/verify/condemnations.h"

namespace skud {
namespace {

// A CPU is too noisy for close races ever to settle.
constexpr absl::Duration kShortRound = absl::Milliseconds(200);

struct Waves {
  std::string first_guess;  // The catalog's, whatever other keys suggest.
  TrialRunner::Names likely;
  TrialRunner::Names outsiders;
  TrialRunner::Names last_resorts;
};

// The catalog's, and any that only the device can tell of.
absl::StatusOr<std::vector<Candidate>> AllCandidates(const Task& task, const SearchParts& parts) {
  SKUD_ASSIGN_OR_RETURN(std::vector<Candidate> candidates, parts.catalog.Candidates(task));
  if (std::ranges::none_of(candidates, &Family::calls_library, &Candidate::family))
    return candidates;
  SKUD_RETURN_IF_ERROR(parts.runner.Prepare(task, Values::kRandom, {}));
  SKUD_ASSIGN_OR_RETURN(const std::vector<std::string> names, parts.runner.Discover());
  for (const std::string& name : names) {
    SKUD_ASSIGN_OR_RETURN(const Variant variant, ParseVariant(name));
    SKUD_ASSIGN_OR_RETURN(Candidate candidate, parts.catalog.Find(task, variant));
    if (std::ranges::count(candidates, name, &Candidate::name) == 0)
      candidates.push_back(std::move(candidate));
  }
  return candidates;
}

// Gives each candidate its trial in the contest, and its wave. A GPU's race begins with a few,
// while the others are compiled. On the CPU that would spoil their times.
absl::StatusOr<Waves> FormWaves(const Task& task, const SearchParts& parts, Contest& contest) {
  SKUD_ASSIGN_OR_RETURN(std::vector<Candidate> candidates, AllCandidates(task, parts));
  SKUD_ASSIGN_OR_RETURN(const CondemnedVariants condemned,
                        CondemnedVariants::For(task, parts.catalog, parts.store));
  std::vector<std::string> guesses;
  for (const Candidate& candidate : candidates) {
    if (condemned.Against(candidate.name()) == nullptr) guesses.push_back(candidate.name());
  }
  Waves waves{guesses.empty() ? "" : guesses.front()};
  contest.set_guesses(std::move(guesses));

  SKUD_ASSIGN_OR_RETURN(const std::vector<Decision> relatives, parts.store.Relatives(task.key));
  std::optional<Variant> hint = NearestWinner(task.keys(), relatives);
  if (!parts.catalog.PutHintFirst(task, hint, candidates)) hint.reset();
  const size_t soon = task.device.is_gpu() ? FirstWaveOf(candidates) : candidates.size();
  for (const Candidate& candidate : candidates) {
    const std::string name = candidate.name();
    const Offer& offer = candidate.offer;
    if (const Trial* known = condemned.Against(name)) {
      contest.trials().push_back(*known);
      continue;
    }
    // The default is one of these two, and it is always timed.
    const bool may_be_default = name == waves.first_guess || offer.variant == hint;
    const bool is_pruned = !offer.pruned.empty() && !may_be_default;
    contest.trials().push_back(
        {.variant = name,
         .outcome = Outcome::kPruned,
         .workspace_bytes = candidate.recipe.workspace_bytes,
         .detail = is_pruned ? offer.pruned : "another had reached the memory limit"});
    const bool is_likely = contest.trials().size() <= soon && offer.prior != Prior::kOutsider;
    if (!is_pruned) {
      (may_be_default || is_likely ? waves.likely : waves.outsiders).push_back(name);
    } else if (offer.prior == Prior::kLastResort) {
      waves.last_resorts.push_back(name);
    }
  }
  return waves;
}

}  // namespace

absl::StatusOr<Decision> RaceSeeds(const Task& task, const SearchParts& parts,
                                   const SearchLimits& limits) {
  Contest contest(task, parts, limits.budget,
                  task.device.is_gpu() || limits.is_thorough ? kLongRound : kShortRound);
  SKUD_ASSIGN_OR_RETURN(const Waves waves, FormWaves(task, parts, contest));
  const auto admit = [&](const TrialRunner::Names& wave, const TrialRunner::Names& later) {
    SKUD_RETURN_IF_ERROR(parts.runner.Prepare(task, Values::kRandom, wave, later));
    for (const std::string& variant : wave) {
      const bool is_late = parts.runner.spent() > limits.budget / 2 && !contest.entrants().empty();
      if (is_late && variant != waves.first_guess) {
        contest.TrialOf(variant).detail = "the daemon's --tuning-budget ran out";
      } else {
        SKUD_RETURN_IF_ERROR(contest.CheckAndEnter(variant));
      }
    }
    return absl::OkStatus();
  };
  const auto race_also = [&](const TrialRunner::Names& wave) {
    if (wave.empty()) return absl::OkStatus();
    SKUD_RETURN_IF_ERROR(admit(wave, {}));
    return contest.Race();
  };

  SKUD_RETURN_IF_ERROR(
      admit(waves.likely, task.device.is_gpu() ? waves.outsiders : TrialRunner::Names()));
  SKUD_RETURN_IF_ERROR(contest.MeasureBandwidth());
  SKUD_RETURN_IF_ERROR(contest.Race());
  if (!contest.IsAtTheLimit()) SKUD_RETURN_IF_ERROR(race_also(waves.outsiders));
  if (const auto grid = parts.catalog.GridOf(task); grid)
    SKUD_RETURN_IF_ERROR(RaceTheBestOfGrid(task, *grid, parts, limits, contest));
  if (contest.entrants().empty()) SKUD_RETURN_IF_ERROR(race_also(waves.last_resorts));
  return contest.Finish(absl::OkStatus);
}

}  // namespace skud
