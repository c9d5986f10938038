#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "tuner/verify/condemnations.h"
#include "tuner/worker/trial_runner.h"

namespace skud {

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
