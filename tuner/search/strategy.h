#pragma once

#include <array>
#include <deque>
#include <memory>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "core/plan/space.h"

namespace skud {

class Surrogate;

// Chooses which point of a space to try next. It sees only parameters and times, and the same seed
// and times give the same choices.
class Strategy {
 public:
  struct Result {
    Point point;
    double time;  // Infinite if it failed.
  };

  // It begins with those of `first` that are allowed. `elsewhere` is what a search of the same
  // kernel found on another device or size: its best come next, and its model guides the rest. The
  // space must outlive it.
  Strategy(const Space& space, uint64_t seed, const std::vector<Point>& first = {},
           std::vector<Result> elsewhere = {});
  ~Strategy();

  // A point that has been neither asked for nor told of; or none, if it can find no more. Several
  // may be asked for before any is told of.
  std::optional<Point> Ask();

  // The point need not have been asked for.
  void Tell(const Result& result);

 private:
  std::optional<Point> Choose();
  std::vector<Point> DrawNew(size_t count);
  void AddNewNeighbours(const Point& point, std::vector<Point>& candidates) const;
  std::vector<float> PriorsAt(std::span<const Point> points);
  Point MostPromising(std::vector<Point> candidates);

  const Space& space_;
  std::mt19937_64 random_;
  std::deque<Point> first_;
  std::vector<Point> untried_;  // Of a small space. It may still hold some that are taken.
  absl::flat_hash_set<Point> taken_;
  std::vector<Point> pending_;
  std::vector<Result> results_;  // The fastest first.
  std::vector<std::array<float, 3>> weights_;
  std::unique_ptr<Surrogate> prior_;
};

}  // namespace skud
