#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "tuner/search/race.h"
#include "tuner/search/strategy.h"
#include "tuner/verify/condemnations.h"
#include "tuner/worker/trial_runner.h"

namespace skud {

// So many of the best that a search has found are raced.
inline constexpr size_t kFinalists = 4;

// For a Strategy, from the trials of a search whose space may have been another.
std::vector<Strategy::Result> ResultsOf(std::span<const Trial> trials, const Space& space);

// Whether a point has yet to be timed well enough to guide a search.
bool WantsASample(const Entrant& entrant, double best_us);

// Trials of the points that a Strategy chooses. Each is checked, and timed just well enough to
// guide the next.
struct Exploration {
  const Task& task;
  const Catalog& catalog;
  const Space& space;
  const CondemnedVariants& condemned;
  std::vector<Point> first;
  std::vector<Trial> elsewhere;      // Of the same kernel, on another device or size.
  std::function<int()> trials_left;  // Asked before each trial.
  std::function<absl::Status(const Trial&)> on_trial;
};

// It goes on from the `known` trials, until the budget or the space is used up.
absl::Status Explore(const Exploration& exploration, std::span<const Trial> known,
                     TrialRunner& runner);

}  // namespace skud
