#include "tuner/search/race.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

namespace skud {
namespace {

constexpr size_t kMinSamples = 3;
constexpr size_t kAppealSamples = 7;
constexpr size_t kMaxSamples = 256;
constexpr size_t kExtraRivals = 3;

// A gap under kTie is no reason to prefer a kernel. Timing goes on until gaps are known to within
// kResolution, and however noisy the race, no tie is wider than their sum.
constexpr double kTie = 0.0075;
constexpr double kResolution = 0.0075;
constexpr double kWidestTie = kTie + kResolution;

// The share of the doubt that drops a candidate which is enough to displace the default. That is
// asked once, and not in every round.
constexpr double kClearly = 0.6;

class Standings {
 public:
  explicit Standings(std::span<const Entrant> entrants) : entrants_(entrants) {
    double samples = 0;
    for (size_t i = 0; i < entrants.size(); ++i) {
      const std::vector<double>& own = entrants[i].samples_us;
      samples += static_cast<double>(own.size());
      times_.push_back(own.empty() ? HUGE_VAL : TypicalTime(own));
      if (times_[i] < times_[leader_]) leader_ = i;
    }
    // Four standard deviations, since the race looks many times; and more while the noise itself is
    // known from few samples.
    doubt_ = (4 + 40 / std::max(samples, 1.0)) * Noise(entrants);
  }

  size_t leader() const { return leader_; }

  double Gap(size_t i) const { return times_[i] / times_[leader_] - 1; }

  // How far the measured gap to the leader may be from the true one.
  double Doubt(size_t i) const { return doubt_ * std::sqrt(1 / Count(i) + 1 / Count(leader_)); }

  bool IsInReach(size_t i, double time_us) const {
    return time_us <= times_[leader_] * std::exp(kTie + Doubt(i));
  }

  std::vector<size_t> Contenders() const {
    std::vector<size_t> contenders;
    for (size_t i = 0; i < entrants_.size(); ++i) {
      if (Count(i) > 0 && IsInReach(i, times_[i])) contenders.push_back(i);
    }
    return contenders;
  }

 private:
  double Count(size_t i) const { return static_cast<double>(entrants_[i].samples_us.size()); }

  std::span<const Entrant> entrants_;
  std::vector<double> times_;
  size_t leader_ = 0;
  double doubt_ = 0;
};

}  // namespace

double Noise(std::span<const Entrant> entrants) {
  std::vector<double> steps;
  for (const Entrant& entrant : entrants) {
    const std::vector<double>& samples = entrant.samples_us;
    for (size_t i = 1; i < samples.size(); ++i)
      steps.push_back(std::abs(std::log(samples[i] / samples[i - 1])));
  }
  if (steps.empty()) return 0;
  const auto middle = steps.begin() + std::ssize(steps) / 2;
  std::ranges::nth_element(steps, middle);
  // The median distance between two normal samples is 0.6745 * sqrt(2) deviations.
  return *middle / 0.9539;
}

std::vector<size_t> NextRound(std::span<const Entrant> entrants) {
  const Standings standings(entrants);
  std::vector<size_t> round;
  const std::vector<size_t> contenders = standings.Contenders();
  for (size_t i = 0; i < entrants.size(); ++i) {
    const std::vector<double>& samples = entrants[i].samples_us;
    // Interference only adds time, so one good sample earns a seeming loser a few more.
    if (samples.size() < kMinSamples ||
        (samples.size() < kAppealSamples && std::ranges::count(contenders, i) == 0 &&
         standings.IsInReach(i, std::ranges::min(samples)))) {
      round.push_back(i);
    }
  }
  if (!round.empty()) {
    // Latecomers run beside the leader, so that they meet the same conditions.
    if (std::ranges::count(round, standings.leader()) == 0) round.push_back(standings.leader());
    return round;
  }
  round = contenders;
  const auto is_settled = [&](size_t i) {
    return i == standings.leader() || standings.Doubt(i) <= kResolution;
  };
  if (std::ranges::all_of(round, is_settled)) return {};
  std::erase_if(round, [&](size_t i) { return entrants[i].samples_us.size() >= kMaxSamples; });
  return round;
}

std::optional<Winner> PickWinner(std::span<const Entrant> entrants) {
  const Standings standings(entrants);
  std::vector<size_t> tied = standings.Contenders();
  std::erase_if(tied, [&](size_t i) { return standings.Gap(i) > kWidestTie; });
  if (tied.empty()) return std::nullopt;
  const size_t usual = std::ranges::find_if(entrants, &Entrant::is_default) - entrants.begin();
  if (usual < entrants.size() && !entrants[usual].samples_us.empty()) {
    if (std::ranges::count(tied, usual) > 0) return Winner{usual, true};
    if (standings.Gap(usual) <= kClearly * standings.Doubt(usual)) return Winner{usual, false};
  }
  const auto rank = [&](size_t i) {
    return std::tie(entrants[i].workspace_bytes, entrants[i].name);
  };
  return Winner{std::ranges::min(tied, {}, rank), true};
}

std::vector<size_t> NextExtraRound(std::span<const Entrant> entrants) {
  const std::optional<Winner> winner = PickWinner(entrants);
  if (!winner || winner->is_settled) return {};
  const Standings standings(entrants);
  std::vector<size_t> round = standings.Contenders();
  std::erase(round, winner->index);
  std::ranges::sort(round, {}, [&](size_t i) { return standings.Gap(i); });
  round.resize(std::min(round.size(), kExtraRivals));
  round.push_back(winner->index);
  std::erase_if(round, [&](size_t i) { return entrants[i].samples_us.size() >= kMaxSamples; });
  return round;
}

bool IsDisturbed(const Conditions& conditions) {
  // A quiet GPU repeats a time to within 1%. A CPU always shares its caches and its scheduler.
  const double most_noise = conditions.is_gpu ? 0.05 : 0.25;
  const double least_share = conditions.is_gpu ? 0.85 : 0.5;
  const double least_bandwidth =
      std::max(least_share * conditions.best_bandwidth, 0.5 * conditions.peak_bandwidth);
  return conditions.noise > most_noise ||
         (conditions.bandwidth > 0 && conditions.bandwidth < least_bandwidth);
}

}  // namespace skud
