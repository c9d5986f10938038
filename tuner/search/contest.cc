#include "tuner/search/contest.h"

#include <algorithm>

#include "core/base/status.h"
#include "tuner/verify/condemnations.h"
#include "tuner/verify/verification.h"

namespace skud {

Contest::Contest(const Task& task, const SearchParts& parts, absl::Duration budget,
                 absl::Duration round_time)
    : task_(task),
      catalog_(parts.catalog),
      runner_(parts.runner),
      store_(parts.store),
      budget_(budget),
      round_time_(round_time),
      decision_{.key = task.key,
                .environment = catalog_.EnvironmentOf(task),
                .driver = CheckedUnder(task),
                .problem = ToString(task.call.problem),
                .bytes_moved = task.least_bytes()} {}

Trial& Contest::TrialOf(const std::string& variant) {
  return *std::ranges::find(decision_.trials, variant, &Trial::variant);
}

absl::Status Contest::CheckAndEnter(const std::string& variant) {
  SKUD_ASSIGN_OR_RETURN(const Trial result, runner_.Check(variant));
  SKUD_ASSIGN_OR_RETURN(const bool is_right, Note(result));
  if (is_right) entrants_.push_back({variant, TrialOf(variant).workspace_bytes});
  MarkDefault();
  return absl::OkStatus();
}

absl::Status Contest::MeasureBandwidth() {
  SKUD_ASSIGN_OR_RETURN(decision_.bandwidth_bytes_per_s, runner_.MeasureBandwidth());
  return absl::OkStatus();
}

// Notes what a check or a sample showed, and whether the variant is still in the race.
absl::StatusOr<bool> Contest::Note(const Trial& result) {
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

void Contest::MarkDefault() {
  const auto place = [&](const Entrant& entrant) {
    return std::ranges::find(guesses_, entrant.name);
  };
  const auto best = std::ranges::min_element(entrants_, {}, place);
  for (Entrant& entrant : entrants_) entrant.is_default = &entrant == &*best;
}

absl::Status Contest::Sample(std::vector<size_t> (*next_round)(std::span<const Entrant>)) {
  const absl::Duration end = runner_.spent() + round_time_;
  for (auto round = next_round(entrants_); !round.empty(); round = next_round(entrants_)) {
    const size_t enough = runner_.spent() > budget_ ? 1 : 2;
    const auto is_new = [&](size_t i) { return entrants_[i].samples_us.size() < enough; };
    if (runner_.spent() > end && std::ranges::none_of(round, is_new)) break;
    for (const size_t i : round) {
      SKUD_ASSIGN_OR_RETURN(const Trial sample, runner_.Time(entrants_[i].name));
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

bool Contest::IsAtTheLimit() {
  constexpr double kAtTheLimit = 0.985;  // Of a streaming copy's bandwidth.
  const std::optional<Winner> winner = PickWinner(entrants_);
  // Memory does not limit what stays in the cache.
  return winner && !task_.stays_in_cache() &&
         decision_.BandwidthShare(TrialOf(entrants_[winner->index].name).time_us) >= kAtTheLimit;
}

absl::Status Contest::Settle() {
  SKUD_RETURN_IF_ERROR(Sample(NextExtraRound));
  const double before = decision_.bandwidth_bytes_per_s;
  SKUD_ASSIGN_OR_RETURN(const double after, runner_.MeasureBandwidth());
  decision_.bandwidth_bytes_per_s = std::max(before, after);
  decision_.provisional =
      runner_.was_crowded() || IsDisturbed({.is_gpu = task_.device.is_gpu(),
                                            .noise = Noise(entrants_),
                                            .bandwidth = std::min(before, after),
                                            .best_bandwidth = runner_.best_bandwidth(),
                                            .peak_bandwidth = task_.device.peak_bytes_per_s});
  return absl::OkStatus();
}

absl::StatusOr<Decision> Contest::Finish(const std::function<absl::Status()>& refill) {
  if (!entrants_.empty()) SKUD_RETURN_IF_ERROR(Settle());
  while (const std::optional<Winner> winner = PickWinner(entrants_)) {
    const std::string name = entrants_[winner->index].name;
    SKUD_ASSIGN_OR_RETURN(const Variant variant, ParseVariant(name));
    SKUD_ASSIGN_OR_RETURN(const Candidate candidate, catalog_.Find(task_, variant));
    SKUD_ASSIGN_OR_RETURN(const Trial result, VerifyWinner(task_, candidate, catalog_, runner_));
    SKUD_ASSIGN_OR_RETURN(const bool is_right, Note(result));
    if (!is_right) {
      SKUD_RETURN_IF_ERROR(refill());
      continue;
    }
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

}  // namespace skud
