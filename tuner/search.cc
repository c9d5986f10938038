#include "tuner/search.h"

#include <algorithm>
#include <array>

#include "absl/time/clock.h"
#include "core/status.h"
#include "kernels/lowering/lower.h"
#include "tuner/race.h"
#include "tuner/verdicts.h"
#include "tuner/verification.h"

namespace skud {
namespace {

// At this share of a streaming copy's bandwidth, no outsider can win by more than a tie.
constexpr double kAtTheLimit = 0.985;

// A race that is still open after this is too close to matter. A CPU is too noisy for close races
// ever to settle.
absl::Duration RaceTime(const DeviceInfo& device, SearchLimits limits) {
  return device.is_gpu() || limits.is_thorough ? absl::Seconds(2) : absl::Milliseconds(200);
}

class Searcher {
 public:
  Searcher(const Task& task, const Catalog& catalog, std::vector<Candidate> candidates, Lab& lab,
           Store& store, SearchLimits limits)
      : task_(task),
        catalog_(catalog),
        candidates_(std::move(candidates)),
        lab_(lab),
        store_(store),
        limits_(limits),
        decision_{.key = task.key,
                  .environment = catalog.EnvironmentOf(task),
                  .driver = task.device.driver,
                  .problem = ToString(task.call.problem),
                  .bytes_moved = LeastBytes(task.lowered)} {}

  absl::StatusOr<Decision> Run() {
    const auto has_more = [](const Candidate& candidate) { return candidate.family->discovers(); };
    if (std::ranges::any_of(candidates_, has_more)) SKUD_RETURN_IF_ERROR(Discover());
    SKUD_ASSIGN_OR_RETURN(const auto waves, FormWaves());
    SKUD_RETURN_IF_ERROR(Admit(waves[0], task_.device.is_gpu() ? waves[1] : Lab::Names()));
    SKUD_ASSIGN_OR_RETURN(const double before, lab_.MeasureBandwidth());
    decision_.bandwidth_bytes_per_s = before;
    SKUD_RETURN_IF_ERROR(Race(NextRound));
    if (!IsAtTheLimit()) SKUD_RETURN_IF_ERROR(RaceAlso(waves[1]));
    if (entrants_.empty()) SKUD_RETURN_IF_ERROR(RaceAlso(waves[2]));
    SKUD_RETURN_IF_ERROR(Race(NextExtraRound));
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

 private:
  Trial& TrialOf(const std::string& variant) {
    return *std::ranges::find(decision_.trials, variant, &Trial::variant);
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
    if (!PutFirst(hint, candidates_)) hint.reset();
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

  absl::Status Race(std::vector<size_t> (*next_round)(std::span<const Entrant>)) {
    const absl::Duration end = lab_.spent() + RaceTime(task_.device, limits_);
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
      const Candidate& candidate = *std::ranges::find(candidates_, name, &Candidate::name);
      SKUD_ASSIGN_OR_RETURN(const Trial result, VerifyWinner(task_, candidate, catalog_, lab_));
      SKUD_ASSIGN_OR_RETURN(const bool is_right, Note(result));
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

absl::StatusOr<Decision> Search(const Task& task, const Catalog& catalog, Lab& lab, Store& store,
                                SearchLimits limits) {
  SKUD_ASSIGN_OR_RETURN(std::vector<Candidate> candidates, catalog.Candidates(task));
  return Searcher(task, catalog, std::move(candidates), lab, store, limits).Run();
}

}  // namespace skud
