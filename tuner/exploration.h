#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "tuner/lab.h"
#include "tuner/verdicts.h"

namespace skud {

// Trials of the points that a Strategy chooses. Each is checked, and timed just well enough to
// guide the next.
struct Exploration {
  const Task& task;
  const Space& space;
  const Verdicts& verdicts;
  std::vector<Point> first;
  std::vector<Trial> elsewhere;      // Of the same kernel, on another device or size.
  std::optional<Task> kin;           // For a user's op, another task that each must get right.
  std::function<int()> trials_left;  // Asked before each trial.
  std::function<absl::Status(const Trial&)> on_trial;
};

// It goes on from the `known` trials, until the budget or the space is used up.
absl::Status Explore(const Exploration& exploration, std::span<const Trial> known, Lab& lab);

// The variants of the trials that were timed, the fastest first.
std::vector<Variant> FastestOf(std::vector<Trial> trials);

}  // namespace skud
