#include "tuner/search.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "core/log.h"
#include "core/status.h"
#include "kernels/lowering/lower.h"
#include "tuner/race.h"
#include "tuner/shapes.h"

namespace skud {
namespace {

// At this share of a streaming copy's bandwidth, no outsider can win by more than a tie.
constexpr double kAtTheLimit = 0.985;

struct RaceRules {
  std::chrono::milliseconds budget;  // A race that is still open after this is too close to matter.
  double widest_tie;
};

// A CPU is too noisy for close races ever to settle.
RaceRules RulesFor(const DeviceInfo& device) {
  using std::chrono::milliseconds;
  return device.is_gpu() ? RaceRules{milliseconds(2000), 1} : RaceRules{milliseconds(200), 0.01};
}

constexpr Lab::Bench kBench = Lab::Bench::kTuning;

// Past this many terms, a sum's tolerance could hide a missing one.
constexpr int64_t kMostTermsToSeeEach = 1 << 14;

absl::StatusOr<Trial> CheckOn(const Task& task, bool special_values, const std::string& variant,
                              Lab& lab, Lab::Bench bench) {
  SKUD_RETURN_IF_ERROR(lab.Prepare(bench, task, special_values, {variant}));
  SKUD_ASSIGN_OR_RETURN(Trial trial, lab.Check(bench, variant));
  if (trial.outcome != Outcome::kTimed)
    absl::StrAppend(&trial.detail, " (on ", ToString(task.call.problem), ")");
  return trial;
}

// The checks that a variant must pass to serve more than the shape that it was timed on.
absl::StatusOr<Trial> CheckRagged(const Task& task, const std::string& variant, Lab& lab,
                                  Lab::Bench bench) {
  if (task.call.terms > 1) {  // One NaN hides all else in its row, so sums are also tried without.
    const bool is_long = task.call.terms > kMostTermsToSeeEach && task.lowered.reduction;
    SKUD_ASSIGN_OR_RETURN(Trial finite, CheckOn(Ragged(is_long ? Miniature(task) : task),
                                                /*special_values=*/false, variant, lab, bench));
    if (finite.outcome != Outcome::kTimed) return finite;
  }
  return CheckOn(Ragged(task), /*special_values=*/true, variant, lab, bench);
}

class Searcher {
 public:
  Searcher(const Task& task, const Catalog& catalog, std::vector<Candidate> candidates, Lab& lab,
           Store& store, const std::function<absl::Status()>& pause)
      : task_(task),
        catalog_(catalog),
        candidates_(std::move(candidates)),
        lab_(lab),
        store_(store),
        pause_(pause),
        decision_{.key = task.key,
                  .environment = catalog.EnvironmentOf(task),
                  .driver = task.device.driver,
                  .problem = ToString(task.call.problem),
                  .bytes_moved = LeastBytes(task.lowered)} {}

  absl::StatusOr<Decision> Run() {
    const auto has_more = [](const Candidate& candidate) { return candidate.family->discovers(); };
    if (std::ranges::any_of(candidates_, has_more)) SKUD_RETURN_IF_ERROR(Discover());
    SKUD_ASSIGN_OR_RETURN(const auto waves, FormWaves());
    SKUD_RETURN_IF_ERROR(Admit(waves[0]));
    SKUD_ASSIGN_OR_RETURN(const double before, lab_.MeasureBandwidth());
    decision_.bandwidth_bytes_per_s = before;
    SKUD_RETURN_IF_ERROR(Race());
    if (!IsAtTheLimit()) SKUD_RETURN_IF_ERROR(RaceAlso(waves[1]));
    if (entrants_.empty()) SKUD_RETURN_IF_ERROR(RaceAlso(waves[2]));
    SKUD_ASSIGN_OR_RETURN(const double after, lab_.MeasureBandwidth());
    decision_.bandwidth_bytes_per_s = std::max(before, after);
    decision_.provisional = IsDisturbed({.is_gpu = task_.device.is_gpu(),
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
    SKUD_RETURN_IF_ERROR(lab_.Prepare(kBench, task_, /*special_values=*/false, {}));
    SKUD_ASSIGN_OR_RETURN(const std::vector<std::string> names, lab_.Discover(kBench));
    for (const std::string& name : names) {
      SKUD_ASSIGN_OR_RETURN(const Variant variant, ParseVariant(name));
      SKUD_ASSIGN_OR_RETURN(Candidate candidate, catalog_.Find(task_, variant));
      if (std::ranges::count(candidates_, name, &Candidate::name) == 0)
        candidates_.push_back(std::move(candidate));
    }
    return absl::OkStatus();
  }

  // Gives each candidate its trial. The likely ones race first, the outsiders only if they must,
  // and the last resorts only if all else has failed.
  absl::StatusOr<std::array<std::vector<std::string>, 3>> FormWaves() {
    SKUD_ASSIGN_OR_RETURN(const std::vector<Trial> condemned,
                          store_.Condemned(task_.key, decision_.environment));
    SKUD_ASSIGN_OR_RETURN(const std::vector<Decision> relatives, store_.Relatives(task_.key));
    std::optional<Variant> hint = NearestWinner(task_.key, relatives);
    const auto verdict_on = [&](const std::string& name) {
      return std::ranges::find(condemned, name, &Trial::variant);
    };
    for (const Candidate& candidate : candidates_) {
      if (verdict_on(candidate.name()) == condemned.end()) guesses_.push_back(candidate.name());
    }
    if (!PutFirst(hint, candidates_)) hint.reset();
    std::array<std::vector<std::string>, 3> waves;
    for (const Candidate& candidate : candidates_) {
      if (const auto known = verdict_on(candidate.name()); known != condemned.end()) {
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
      waves[may_be_default || candidate.offer.promise != Promise::kOutsider ? 0 : 1].push_back(
          candidate.name());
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
    LogRejection(decision_.problem, trial);
    std::erase_if(entrants_, [&](const Entrant& entrant) { return entrant.name == trial.variant; });
    if (trial.is_condemning())
      SKUD_RETURN_IF_ERROR(store_.Condemn(task_.key, decision_.environment, trial));
    return false;
  }

  absl::Status Admit(const std::vector<std::string>& variants) {
    SKUD_RETURN_IF_ERROR(lab_.Prepare(kBench, task_, /*special_values=*/false, variants));
    for (const std::string& variant : variants) {
      SKUD_RETURN_IF_ERROR(pause_());
      SKUD_ASSIGN_OR_RETURN(const Trial result, lab_.Check(kBench, variant));
      SKUD_ASSIGN_OR_RETURN(const bool is_right, Note(result));
      if (is_right) entrants_.push_back({variant, TrialOf(variant).workspace_bytes});
    }
    return absl::OkStatus();
  }

  absl::Status RaceAlso(const std::vector<std::string>& variants) {
    if (variants.empty()) return absl::OkStatus();
    SKUD_RETURN_IF_ERROR(Admit(variants));
    return Race();
  }

  absl::Status Race() {
    std::chrono::steady_clock::duration spent{};
    for (auto round = NextRound(entrants_); !round.empty(); round = NextRound(entrants_)) {
      const auto is_new = [&](size_t i) { return entrants_[i].samples_us.size() < 2; };
      if (spent > rules_.budget && std::ranges::none_of(round, is_new)) break;
      SKUD_RETURN_IF_ERROR(pause_());
      const auto start = std::chrono::steady_clock::now();
      for (const size_t i : round) {
        SKUD_ASSIGN_OR_RETURN(const Trial sample, lab_.Time(kBench, entrants_[i].name));
        SKUD_ASSIGN_OR_RETURN(const bool survived, Note(sample));
        if (!survived) break;  // The round's indices are stale.
        entrants_[i].samples_us.push_back(std::max(sample.time_us, 1e-3));
      }
      spent += std::chrono::steady_clock::now() - start;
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
    const std::optional<size_t> winner = PickWinner(entrants_, rules_.widest_tie);
    // Memory does not limit what stays in the cache.
    return winner && !task_.stays_in_cache() &&
           decision_.BandwidthShare(TrialOf(entrants_[*winner].name).time_us) >= kAtTheLimit;
  }

  absl::StatusOr<Trial> CheckWinner(const std::string& name) {
    SKUD_ASSIGN_OR_RETURN(Trial ragged, CheckRagged(task_, name, lab_, kBench));
    if (ragged.outcome != Outcome::kTimed) return ragged;
    // A judge that is too slow for the task itself sees the winner on a miniature.
    const Task small = Ragged(Miniature(task_));
    const Variant& variant = std::ranges::find(candidates_, name, &Candidate::name)->offer.variant;
    if (catalog_.Plain(small).family == catalog_.Plain(task_).family ||
        !catalog_.Find(small, variant).ok())
      return ragged;
    return CheckOn(small, /*special_values=*/false, name, lab_, kBench);
  }

  absl::StatusOr<Decision> Conclude() {
    while (const std::optional<size_t> winner = PickWinner(entrants_, rules_.widest_tie)) {
      const std::string name = entrants_[*winner].name;
      SKUD_ASSIGN_OR_RETURN(const Trial result, CheckWinner(name));
      SKUD_ASSIGN_OR_RETURN(const bool is_right, Note(result));
      if (!is_right) continue;
      const Candidate& candidate = *std::ranges::find(candidates_, name, &Candidate::name);
      decision_.sku = candidate.sku;
      decision_.variant = candidate.offer.variant;
      decision_.workspace_bytes = candidate.recipe.workspace_bytes;
      decision_.time_us = TrialOf(name).time_us;
      const auto is_timed = [&](const std::string& guess) {
        return TrialOf(guess).outcome == Outcome::kTimed;
      };
      decision_.default_time_us = TrialOf(*std::ranges::find_if(guesses_, is_timed)).time_us;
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
  const std::function<absl::Status()>& pause_;
  const RaceRules rules_ = RulesFor(task_.device);
  Decision decision_;
  std::vector<std::string> guesses_;  // The catalog's order, whatever other keys suggest.
  std::vector<Entrant> entrants_;
};

}  // namespace

absl::StatusOr<std::optional<Decision>> FindUsable(const Task& task, const Catalog& catalog,
                                                   Store& store) {
  const Environment environment = catalog.EnvironmentOf(task);
  SKUD_ASSIGN_OR_RETURN(std::optional<Decision> decision, store.Find(task.key, environment));
  if (!decision) return std::nullopt;
  const absl::StatusOr<Candidate> winner = catalog.Find(task, decision->variant);
  if (!winner.ok()) return std::nullopt;
  SKUD_ASSIGN_OR_RETURN(const std::vector<Trial> condemned, store.Condemned(task.key, environment));
  if (std::ranges::count(condemned, winner->name(), &Trial::variant) > 0) return std::nullopt;
  return decision;
}

absl::StatusOr<Decision> Search(const Task& task, const Catalog& catalog, Lab& lab, Store& store,
                                const std::function<absl::Status()>& pause) {
  SKUD_ASSIGN_OR_RETURN(std::vector<Candidate> candidates, catalog.Candidates(task));
  const absl::Cleanup release = [&] { lab.Release(kBench); };
  return Searcher(task, catalog, std::move(candidates), lab, store, pause).Run();
}

absl::StatusOr<Trial> VerifyVariant(const Task& task, const std::string& variant,
                                    const Catalog& catalog, Lab& lab) {
  constexpr Lab::Bench kVerifying = Lab::Bench::kVerifying;
  SKUD_ASSIGN_OR_RETURN(const Variant parsed, ParseVariant(variant));
  SKUD_ASSIGN_OR_RETURN(const Candidate candidate, catalog.Find(task, parsed));
  Task subject = Miniature(task);
  const absl::StatusOr<Candidate> small = catalog.Find(subject, parsed);
  if (!small.ok() || VerificationOf(subject, *small) != VerificationOf(task, candidate))
    subject = task;

  const absl::Cleanup release = [&] { lab.Release(kVerifying); };
  SKUD_ASSIGN_OR_RETURN(Trial trial,
                        CheckOn(subject, /*special_values=*/false, variant, lab, kVerifying));
  if (trial.outcome != Outcome::kTimed) return trial;
  return CheckRagged(subject, variant, lab, kVerifying);
}

void LogRejection(const std::string& problem, const Trial& trial) {
  LogWarning("rejected ", trial.variant, " for ", problem, " as ", NameOf(trial.outcome), ": ",
             trial.detail);
}

std::string VerificationOf(const Task& task, const Candidate& candidate) {
  std::string text = GroupOf(task.key) + candidate.name();
  for (const auto& [binary, source] : candidate.recipe.sources) text += binary;
  return text;
}

}  // namespace skud
