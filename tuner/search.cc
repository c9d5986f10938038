#include "tuner/search.h"

#include <algorithm>
#include <array>

#include "absl/time/clock.h"
#include "core/status.h"
#include "kernels/lowering/lower.h"
#include "kernels/user/user_space.h"
#include "tuner/exploration.h"
#include "tuner/race.h"
#include "tuner/user_search.h"
#include "tuner/verdicts.h"
#include "tuner/verification.h"

namespace skud {
namespace {

// At this share of a streaming copy's bandwidth, no outsider can win by more than a tie.
constexpr double kAtTheLimit = 0.985;

// So many of the best that a search has found are raced.
constexpr size_t kFinalists = 4;

// A race that is still open after this is too close to matter. A CPU is too noisy for close races
// ever to settle, but a long search deserves the longer one.
absl::Duration RaceTime(const Task& task, const SearchLimits& limits) {
  const bool is_long = task.device.is_gpu() || limits.is_thorough || task.call.user != nullptr;
  return is_long ? absl::Seconds(2) : absl::Milliseconds(200);
}

class Searcher {
 public:
  Searcher(const Task& task, const SearchParts& parts, SearchLimits limits)
      : task_(task),
        catalog_(parts.catalog),
        lab_(parts.lab),
        store_(parts.store),
        limits_(std::move(limits)),
        decision_{.key = task.key,
                  .environment = catalog_.EnvironmentOf(task),
                  .driver = CheckedUnder(task),
                  .problem = ToString(task.call.problem),
                  .bytes_moved = LeastBytes(task.lowered)} {}

  absl::StatusOr<Decision> RaceBuiltIn() {
    SKUD_ASSIGN_OR_RETURN(candidates_, catalog_.Candidates(task_));
    const auto has_more = [](const Candidate& candidate) { return candidate.family->discovers(); };
    if (std::ranges::any_of(candidates_, has_more)) SKUD_RETURN_IF_ERROR(Discover());
    SKUD_ASSIGN_OR_RETURN(const auto waves, FormWaves());
    SKUD_RETURN_IF_ERROR(Admit(waves[0], task_.device.is_gpu() ? waves[1] : Lab::Names()));
    SKUD_ASSIGN_OR_RETURN(decision_.bandwidth_bytes_per_s, lab_.MeasureBandwidth());
    SKUD_RETURN_IF_ERROR(Race(NextRound));
    if (!IsAtTheLimit()) SKUD_RETURN_IF_ERROR(LookFurther(waves[1]));
    if (entrants_.empty()) SKUD_RETURN_IF_ERROR(RaceAlso(waves[2]));
    return Finish();
  }

  // The first that worked is the default.
  absl::StatusOr<Decision> RaceBestOf(std::vector<Trial> trials) {
    decision_.trials = std::move(trials);
    for (const Trial& trial : decision_.trials) {
      if (trial.outcome == Outcome::kTimed) guesses_.push_back(trial.variant);
    }
    if (guesses_.empty()) return Conclude();
    SKUD_ASSIGN_OR_RETURN(decision_.bandwidth_bytes_per_s, lab_.MeasureBandwidth());
    SKUD_RETURN_IF_ERROR(RaceFinalists());
    return Finish();
  }

 private:
  absl::StatusOr<Decision> Finish() {
    SKUD_RETURN_IF_ERROR(Race(NextExtraRound));
    const double before = decision_.bandwidth_bytes_per_s;
    SKUD_ASSIGN_OR_RETURN(const double after, lab_.MeasureBandwidth());
    decision_.bandwidth_bytes_per_s = std::max(before, after);
    decision_.provisional =
        lab_.was_crowded() || IsDisturbed({.is_gpu = task_.device.is_gpu(),
                                           .noise = Noise(entrants_),
                                           .bandwidth = std::min(before, after),
                                           .best_bandwidth = lab_.best_bandwidth(),
                                           .peak_bandwidth = task_.device.peak_bytes_per_s});
    return Conclude();
  }

  Trial& TrialOf(const std::string& variant) {
    return *std::ranges::find(decision_.trials, variant, &Trial::variant);
  }

  const Candidate& CandidateOf(const std::string& variant) const {
    return *std::ranges::find(candidates_, variant, &Candidate::name);
  }

  absl::Status Discover() {
    SKUD_RETURN_IF_ERROR(lab_.Prepare(task_, Values::kRandom, {}));
    SKUD_ASSIGN_OR_RETURN(const std::vector<std::string> names, lab_.Discover());
    for (const std::string& name : names) {
      SKUD_ASSIGN_OR_RETURN(const Variant variant, ParseVariant(name));
      SKUD_ASSIGN_OR_RETURN(Candidate candidate, catalog_.Find(task_, variant));
      if (std::ranges::count(candidates_, name, &Candidate::name) == 0)
        candidates_.push_back(std::move(candidate));
    }
    return absl::OkStatus();
  }

  // Gives each candidate its trial. The likely ones race first, the others only if they must,
  // and the last resorts only if all else has failed. A GPU's race begins with a few, while the
  // others are compiled. On the CPU that would spoil their times.
  absl::StatusOr<std::array<std::vector<std::string>, 3>> FormWaves() {
    SKUD_ASSIGN_OR_RETURN(const Verdicts verdicts, Verdicts::For(task_, catalog_, store_));
    SKUD_ASSIGN_OR_RETURN(const std::vector<Decision> relatives, store_.Relatives(task_.key));
    std::optional<Variant> hint = NearestWinner(task_.keys(), relatives);
    for (const Candidate& candidate : candidates_) {
      if (verdicts.Against(candidate.name()) == nullptr) guesses_.push_back(candidate.name());
    }
    if (!catalog_.PutHintFirst(task_, hint, candidates_)) hint.reset();
    const size_t soon = task_.device.is_gpu() ? FirstWaveOf(candidates_) : candidates_.size();
    std::array<std::vector<std::string>, 3> waves;
    for (const Candidate& candidate : candidates_) {
      if (const Trial* known = verdicts.Against(candidate.name())) {
        decision_.trials.push_back(*known);
        continue;
      }
      // The default is one of these two, and it is always timed.
      const bool may_be_default =
          candidate.name() == guesses_.front() || candidate.offer.variant == hint;
      const bool is_pruned = !candidate.offer.pruned.empty() && !may_be_default;
      decision_.trials.push_back(
          {.variant = candidate.name(),
           .outcome = Outcome::kPruned,
           .workspace_bytes = candidate.recipe.workspace_bytes,
           .detail = is_pruned ? candidate.offer.pruned : "another had reached the memory limit"});
      if (is_pruned && candidate.offer.promise == Promise::kLastResort)
        waves[2].push_back(candidate.name());
      if (is_pruned) continue;
      const bool is_likely =
          decision_.trials.size() <= soon && candidate.offer.promise != Promise::kOutsider;
      waves[may_be_default || is_likely ? 0 : 1].push_back(candidate.name());
    }
    return waves;
  }

  // Notes what a check or a sample showed, and whether the variant is still in the race.
  absl::StatusOr<bool> Note(const Trial& result) {
    Trial& trial = TrialOf(result.variant);
    trial.outcome = result.outcome;
    trial.detail = result.detail;
    if (trial.error == 0 || result.outcome == Outcome::kWrong) trial.error = result.error;
    if (trial.outcome == Outcome::kTimed) return true;
    std::erase_if(entrants_, [&](const Entrant& entrant) { return entrant.name == trial.variant; });
    SKUD_RETURN_IF_ERROR(Reject(task_, trial, catalog_, store_));
    MarkDefault();
    return false;
  }

  // The best guess that is still in the race.
  void MarkDefault() {
    const auto place = [&](const Entrant& entrant) {
      return std::ranges::find(guesses_, entrant.name);
    };
    const auto best = std::ranges::min_element(entrants_, {}, place);
    for (Entrant& entrant : entrants_) entrant.is_default = &entrant == &*best;
  }

  absl::Status Admit(const Lab::Names& variants, const Lab::Names& later = {}) {
    SKUD_RETURN_IF_ERROR(lab_.Prepare(task_, Values::kRandom, variants, later));
    for (const std::string& variant : variants) {
      if (lab_.spent() > limits_.budget / 2 && !entrants_.empty() && variant != guesses_.front()) {
        TrialOf(variant).detail = "the daemon's --tuning-budget ran out";
        continue;
      }
      SKUD_ASSIGN_OR_RETURN(const Trial result, lab_.Check(variant));
      SKUD_ASSIGN_OR_RETURN(const bool is_right, Note(result));
      if (is_right) entrants_.push_back({variant, TrialOf(variant).workspace_bytes});
    }
    MarkDefault();
    return absl::OkStatus();
  }

  absl::Status RaceAlso(const std::vector<std::string>& variants) {
    if (variants.empty()) return absl::OkStatus();
    SKUD_RETURN_IF_ERROR(Admit(variants));
    return Race(NextRound);
  }

  // If the leader's family has a space, a search of that takes the place of its outsiders, in
  // about the same time.
  absl::Status LookFurther(Lab::Names outsiders) {
    const std::optional<Winner> leader = PickWinner(entrants_);
    const Family* const family =
        leader ? CandidateOf(entrants_[leader->index].name).family : nullptr;
    const std::optional<Space> space =
        leader ? family->SpaceOf(task_, /*only_promising=*/true) : std::nullopt;
    if (!space) return RaceAlso(outsiders);
    int left = static_cast<int>(std::erase_if(outsiders, [&](const std::string& name) {
      const bool is_replaced = CandidateOf(name).family == family;
      if (is_replaced)
        std::erase_if(decision_.trials, [&](const Trial& one) { return one.variant == name; });
      return is_replaced;
    }));
    left = left * 3 / 4;  // The rest of their time goes to the final race.
    SKUD_RETURN_IF_ERROR(RaceAlso(outsiders));
    SKUD_ASSIGN_OR_RETURN(const Verdicts verdicts, Verdicts::For(task_, catalog_, store_));
    const auto trials_left = [&] { return lab_.spent() > limits_.budget / 2 ? 0 : left; };
    const auto on_trial = [&](const Trial& trial) {
      --left;
      decision_.trials.push_back(trial);
      return trial.outcome == Outcome::kTimed ? absl::OkStatus()
                                              : Reject(task_, trial, catalog_, store_);
    };
    SKUD_RETURN_IF_ERROR(Explore({.task = task_,
                                  .space = *space,
                                  .verdicts = verdicts,
                                  .trials_left = trials_left,
                                  .on_trial = on_trial},
                                 std::vector(decision_.trials), lab_));
    return RaceFinalists();
  }

  // The default and the fastest few so far join the race, unless they are in it.
  absl::Status RaceFinalists() {
    const size_t before = entrants_.size();
    Lab::Names racing;
    for (const Entrant& entrant : entrants_) racing.push_back(entrant.name);
    size_t place = 0;
    for (const Variant& variant : FastestOf(decision_.trials)) {
      const std::string name = variant.name();
      if ((++place > kFinalists && name != guesses_.front()) ||
          std::ranges::count(racing, name) > 0)
        continue;
      SKUD_ASSIGN_OR_RETURN(candidates_.emplace_back(), catalog_.Find(task_, variant));
      entrants_.push_back({racing.emplace_back(name), TrialOf(name).workspace_bytes});
    }
    if (entrants_.size() == before) return absl::OkStatus();
    MarkDefault();
    SKUD_RETURN_IF_ERROR(lab_.Prepare(task_, Values::kRandom, racing));
    // A trial that was resumed was checked by another worker, whose binary the daemon lacks.
    for (size_t i = before; task_.call.user != nullptr && i < racing.size(); ++i) {
      SKUD_ASSIGN_OR_RETURN(const Trial result, lab_.Check(racing[i]));
      SKUD_RETURN_IF_ERROR(Note(result).status());
    }
    return Race(NextRound);
  }

  absl::Status Race(std::vector<size_t> (*next_round)(std::span<const Entrant>)) {
    const absl::Duration end = lab_.spent() + RaceTime(task_, limits_);
    for (auto round = next_round(entrants_); !round.empty(); round = next_round(entrants_)) {
      const size_t enough = lab_.spent() > limits_.budget ? 1 : 2;
      const auto is_new = [&](size_t i) { return entrants_[i].samples_us.size() < enough; };
      if (lab_.spent() > end && std::ranges::none_of(round, is_new)) break;
      for (const size_t i : round) {
        SKUD_ASSIGN_OR_RETURN(const Trial sample, lab_.Time(entrants_[i].name));
        SKUD_ASSIGN_OR_RETURN(const bool survived, Note(sample));
        if (!survived) break;  // The round's indices are stale.
        entrants_[i].samples_us.push_back(std::max(sample.time_us, 1e-3));
      }
    }
    for (const Entrant& entrant : entrants_) {
      Trial& trial = TrialOf(entrant.name);
      trial.time_us = TypicalTime(entrant.samples_us);
      trial.spread = Noise({&entrant, 1});
      trial.samples = static_cast<int>(entrant.samples_us.size());
    }
    return absl::OkStatus();
  }

  bool IsAtTheLimit() {
    const std::optional<Winner> winner = PickWinner(entrants_);
    // Memory does not limit what stays in the cache.
    return winner && !task_.stays_in_cache() &&
           decision_.BandwidthShare(TrialOf(entrants_[winner->index].name).time_us) >= kAtTheLimit;
  }

  absl::StatusOr<Decision> Conclude() {
    while (const std::optional<Winner> winner = PickWinner(entrants_)) {
      const std::string name = entrants_[winner->index].name;
      const Candidate candidate = CandidateOf(name);
      SKUD_ASSIGN_OR_RETURN(const Trial result, VerifyWinner(task_, candidate, catalog_, lab_));
      SKUD_ASSIGN_OR_RETURN(const bool is_right, Note(result));
      if (!is_right && task_.call.user != nullptr) SKUD_RETURN_IF_ERROR(RaceFinalists());
      if (!is_right) continue;
      decision_.provisional = decision_.provisional || !winner->is_settled;
      decision_.sku = candidate.sku;
      decision_.variant = candidate.offer.variant;
      decision_.workspace_bytes = candidate.recipe.workspace_bytes;
      decision_.time_us = TrialOf(name).time_us;
      decision_.default_time_us =
          TrialOf(std::ranges::find_if(entrants_, &Entrant::is_default)->name).time_us;
      decision_.tuned_at = absl::FromUnixSeconds(absl::ToUnixSeconds(absl::Now()));
      return std::move(decision_);
    }
    const Trial& first = decision_.trials.front();
    return absl::InternalError(
        absl::StrCat("every candidate was rejected, such as ", first.variant, ": ", first.detail));
  }

  const Task& task_;
  const Catalog& catalog_;
  std::vector<Candidate> candidates_;
  Lab& lab_;
  Store& store_;
  const SearchLimits limits_;
  Decision decision_;
  std::vector<std::string> guesses_;  // The catalog's order, whatever other keys suggest.
  std::vector<Entrant> entrants_;
};

}  // namespace

absl::StatusOr<Decision> Search(const Task& task, const SearchParts& parts,
                                const SearchLimits& limits) {
  if (task.call.user == nullptr) return Searcher(task, parts, limits).RaceBuiltIn();
  SKUD_ASSIGN_OR_RETURN(std::vector<Trial> trials, SearchUsersKernel(task, parts, limits));
  if (trials.empty()) return WhyNoConfiguration(task);
  return Searcher(task, parts, {absl::InfiniteDuration()}).RaceBestOf(std::move(trials));
}

}  // namespace skud
