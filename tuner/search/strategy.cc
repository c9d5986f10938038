#include "tuner/search/strategy.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <tuple>

#include <unsupported/Eigen/SpecialFunctions>

#include "tuner/search/surrogate.h"

namespace skud {
namespace {

constexpr size_t kRandomStarts = 3;
constexpr size_t kWarmStarts = 3;
constexpr size_t kRandomCandidates = 256;
constexpr size_t kLeaders = 4;  // Whose neighbours are candidates too.
constexpr int kClimbs = 2;
constexpr float kWorthwhile = 0.15F;  // A gain in score counts only past this.

// A model's cost is the cube of its points. Past this many, half of them are the fastest, and half
// an even sample of the rest.
constexpr size_t kMostModelled = 200;

// The weights take a step at each trial up to this many, and then ever less often.
constexpr size_t kTrialsOfFitting = 48;

// Of another search: the steps that its model is fitted with, and the share of its scores that
// is expected to carry over.
constexpr int kPriorSteps = 8;
constexpr float kTrust = 0.5F;

// In a large space, the draws that one choice may take once it has found a point.
constexpr int kUsualDraws = 1 << 11;

struct Scored {
  std::vector<Point> points;
  std::vector<float> scores;  // The higher the faster.
};

// A score is the normal quantile of a time's rank, so a few very slow points and the failures do
// not drown the differences among the fast ones. The results are in order of time.
Scored ScoresOf(const std::vector<Strategy::Result>& results) {
  Scored scored;
  const size_t count = results.size();
  const size_t half = kMostModelled / 2;
  for (size_t i = 0; i < std::min(count, kMostModelled); ++i) {
    const bool is_sampled = i >= half && count > kMostModelled;
    const auto& [point, time] = results[is_sampled ? half + (i - half) * (count - half) / half : i];
    const auto equals = std::ranges::equal_range(results, time, {}, &Strategy::Result::time);
    const double rank = static_cast<double>(equals.begin() - results.begin()) +
                        static_cast<double>(equals.size()) / 2;
    scored.points.push_back(point);
    scored.scores.push_back(
        static_cast<float>(-Eigen::numext::ndtri(rank / static_cast<double>(count))));
  }
  return scored;
}

// By how much a normal variable is expected to pass 0, counting a shortfall as 0.
double ExpectedGain(double mean, double deviation) {
  const double z = mean / deviation;
  const double below = std::erfc(-z / std::numbers::sqrt2) / 2;
  return deviation * (z * below + std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi));
}

}  // namespace

Strategy::Strategy(const Space& space, uint64_t seed, const std::vector<Point>& first,
                   std::vector<Result> elsewhere)
    : space_(space),
      random_(seed),
      first_(first.begin(), first.end()),
      weights_(space.parameters.size()) {
  if (space.is_small()) untried_ = space.List();
  std::ranges::stable_sort(elsewhere, {}, &Result::time);
  for (const auto& [point, time] : elsewhere) {
    if (first_.size() == first.size() + kWarmStarts || std::isinf(time)) break;
    if (space.Allows(point) && std::ranges::count(first_, point) == 0) first_.push_back(point);
  }
  if (elsewhere.size() < kRandomStarts) return;
  const auto [points, scores] = ScoresOf(elsewhere);
  for (int step = 0; step < kPriorSteps; ++step)
    weights_ = Surrogate(space, weights_, points, scores).Refitted();
  prior_ = std::make_unique<Surrogate>(space, weights_, points, scores);
}

Strategy::~Strategy() = default;

std::optional<Point> Strategy::Ask() {
  std::optional<Point> point = Choose();
  if (point) taken_.insert(pending_.emplace_back(*point));
  return point;
}

void Strategy::Tell(const Result& result) {
  taken_.insert(result.point);
  std::erase(pending_, result.point);
  results_.insert(std::ranges::upper_bound(results_, result.time, {}, &Result::time), result);
}

std::optional<Point> Strategy::Choose() {
  for (; !first_.empty(); first_.pop_front()) {
    if (!taken_.contains(first_.front()) && space_.Allows(first_.front())) return first_.front();
  }
  const bool is_blind =
      taken_.size() < kRandomStarts || results_.empty() || std::isinf(results_[0].time);
  std::vector<Point> candidates = DrawNew(is_blind ? 1 : kRandomCandidates);
  for (size_t i = 0; i < std::min(kLeaders, results_.size()) && !is_blind; ++i)
    AddNewNeighbours(results_[i].point, candidates);
  if (candidates.empty()) return std::nullopt;
  return is_blind ? candidates[0] : MostPromising(std::move(candidates));
}

std::vector<Point> Strategy::DrawNew(size_t count) {
  std::vector<Point> drawn;
  // The first of the untried are shuffled as they are drawn.
  while (drawn.size() < std::min(count, untried_.size())) {
    Point& next = untried_[drawn.size()];
    std::swap(next, untried_[drawn.size() + random_() % (untried_.size() - drawn.size())]);
    if (taken_.contains(next)) {
      std::swap(next, untried_.back());
      untried_.pop_back();
    } else {
      drawn.push_back(next);
    }
  }
  if (space_.is_small()) return drawn;
  int64_t effort = 0;
  for (int i = 0; drawn.size() < count && effort < Space::kMostEffort; ++i) {
    if (!drawn.empty() && (i >= kUsualDraws || effort >= Space::kUsualEffort)) break;
    std::optional<Point> point = space_.Draw(random_, effort);
    if (point && !taken_.contains(*point)) drawn.push_back(*std::move(point));
  }
  return drawn;
}

void Strategy::AddNewNeighbours(const Point& point, std::vector<Point>& candidates) const {
  for (Point& neighbour : space_.Neighbours(point)) {
    if (!taken_.contains(neighbour)) candidates.push_back(std::move(neighbour));
  }
}

std::vector<float> Strategy::PriorsAt(std::span<const Point> points) {
  std::vector<float> priors =
      prior_ != nullptr ? prior_->MeansAt(points) : std::vector<float>(points.size());
  for (float& prior : priors) prior *= kTrust;
  return priors;
}

// The model is of how the scores differ from their priors.
Point Strategy::MostPromising(std::vector<Point> candidates) {
  auto [points, scores] = ScoresOf(results_);
  points.insert(points.end(), pending_.begin(), pending_.end());
  const std::vector<float> known_priors = PriorsAt(points);
  std::ranges::transform(scores, known_priors, scores.begin(), std::minus());
  Surrogate surrogate(space_, weights_, points, scores);
  std::vector<float> known = surrogate.MeansAt(points);
  std::ranges::transform(known, known_priors, known.begin(), std::plus());
  const float to_beat = std::ranges::max(known) + kWorthwhile;

  Point best;
  double best_gain = -1;
  for (int climb = 0; climb <= kClimbs && !candidates.empty(); ++climb) {
    const std::vector<float> priors = PriorsAt(candidates);
    const std::vector<Surrogate::Belief> beliefs = surrogate.BeliefsAt(candidates);
    const double before = best_gain;
    for (size_t i = 0; i < candidates.size(); ++i) {
      const double gain = ExpectedGain(priors[i] + beliefs[i].mean - to_beat, beliefs[i].deviation);
      if (best.empty() || gain > best_gain)
        std::tie(best_gain, best) = std::tie(gain, candidates[i]);
    }
    candidates.clear();
    if (best_gain > before) AddNewNeighbours(best, candidates);
  }
  const size_t period = 1 + taken_.size() / kTrialsOfFitting;
  if (taken_.size() % (period * period) == 0) weights_ = surrogate.Refitted();
  return best;
}

}  // namespace skud
