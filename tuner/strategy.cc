#include "tuner/strategy.h"

#include <algorithm>
#include <cmath>

#include <unsupported/Eigen/SpecialFunctions>

#include "tuner/surrogate.h"

namespace skud {
namespace {

constexpr size_t kRandomStarts = 3;
constexpr size_t kWarmStarts = 3;
constexpr size_t kRandomCandidates = 256;
constexpr size_t kLeaders = 4;  // Whose neighbours are candidates too.
constexpr int kClimbs = 2;

// A model's cost is the cube of its points. Past this many, it has the better half of them, and an
// even sample of the rest.
constexpr size_t kMostModelled = 200;

// In a large space: the draws that one choice may take, and those that show it to be used up.
constexpr int kUsualDraws = 1 << 11;
constexpr int kMostDraws = 1 << 17;

}  // namespace

Strategy::Strategy(const Space& space, uint64_t seed, const std::vector<Point>& first)
    : space_(space), random_(seed), first_(first.begin(), first.end()) {
  if (space.is_small()) untried_ = space.List();
}

std::optional<Point> Strategy::Ask() {
  std::optional<Point> point = Choose();
  if (point) taken_.insert(pending_.emplace_back(*point));
  return point;
}

void Strategy::Tell(const Point& point, std::optional<double> time) {
  taken_.insert(point);
  std::erase(pending_, point);
  const Result result{point, time.value_or(HUGE_VAL)};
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
  for (int i = 0; drawn.size() < count && i < (drawn.empty() ? kMostDraws : kUsualDraws); ++i) {
    std::optional<Point> point = space_.Draw(random_);
    if (point && !taken_.contains(*point)) drawn.push_back(*std::move(point));
  }
  return drawn;
}

void Strategy::AddNewNeighbours(const Point& point, std::vector<Point>& candidates) const {
  for (Point& neighbour : space_.Neighbours(point)) {
    if (!taken_.contains(neighbour)) candidates.push_back(std::move(neighbour));
  }
}

// A score is the normal quantile of a time's rank, so a few very slow points and the failures do
// not drown the differences among the fast ones.
Point Strategy::MostPromising(std::vector<Point> candidates) const {
  std::vector<Point> points;
  std::vector<float> scores;
  const size_t count = results_.size();
  const size_t half = kMostModelled / 2;
  for (size_t i = 0; i < std::min(count, kMostModelled); ++i) {
    const bool is_sampled = i >= half && count > kMostModelled;
    const Result& result = results_[is_sampled ? half + (i - half) * (count - half) / half : i];
    const auto equals = std::ranges::equal_range(results_, result.time, {}, &Result::time);
    const double rank = static_cast<double>(equals.begin() - results_.begin()) +
                        static_cast<double>(equals.size()) / 2;
    points.push_back(result.point);
    scores.push_back(static_cast<float>(-Eigen::numext::ndtri(rank / static_cast<double>(count))));
  }
  points.insert(points.end(), pending_.begin(), pending_.end());
  Surrogate surrogate(space_, std::move(points), scores);

  Point best;
  float best_gain = -1;
  for (int climb = 0; climb <= kClimbs && !candidates.empty(); ++climb) {
    const std::vector<float> gains = surrogate.ExpectedGains(candidates);
    const auto top = std::ranges::max_element(gains);
    if (climb > 0 && *top <= best_gain) break;
    best_gain = *top;
    best = candidates[top - gains.begin()];
    candidates.clear();
    AddNewNeighbours(best, candidates);
  }
  return best;
}

std::vector<Point> WarmStarts(const Space& space, const std::vector<Variant>& best) {
  std::vector<Point> starts;
  for (const Variant& variant : best) {
    Point point = space.Nearest(variant);
    if (space.Allows(point) && std::ranges::count(starts, point) == 0)
      starts.push_back(std::move(point));
    if (starts.size() == kWarmStarts) break;
  }
  return starts;
}

}  // namespace skud
