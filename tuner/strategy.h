#pragma once

#include <deque>
#include <optional>
#include <random>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "core/space.h"

namespace skud {

// Chooses which point of a space to try next. It sees only parameters and times, and the same seed
// and times give the same choices.
class Strategy {
 public:
  // It begins with those of `first` that are allowed. The space must outlive it.
  Strategy(const Space& space, uint64_t seed, const std::vector<Point>& first = {});

  // A point that has been neither asked for nor told of; or none, if it can find no more. Several
  // may be asked for before any is told of.
  std::optional<Point> Ask();

  // No time means that it failed. The point need not have been asked for.
  void Tell(const Point& point, std::optional<double> time);

 private:
  struct Result {
    Point point;
    double time;  // Infinite if it failed.
  };

  std::optional<Point> Choose();
  std::vector<Point> DrawNew(size_t count);
  void AddNewNeighbours(const Point& point, std::vector<Point>& candidates) const;
  Point MostPromising(std::vector<Point> candidates) const;

  const Space& space_;
  std::mt19937_64 random_;
  std::deque<Point> first_;
  std::vector<Point> untried_;  // Of a small space. It may still hold some that are taken.
  absl::flat_hash_set<Point> taken_;
  std::vector<Point> pending_;
  std::vector<Result> results_;  // The fastest first.
};

// The few points that are worth trying first, given the variants that did well in other searches,
// the best first.
std::vector<Point> WarmStarts(const Space& space, const std::vector<Variant>& best);

}  // namespace skud
