#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/definition/configurations.h"
#include "core/plan/decision.h"
#include "tuner/search/budget.h"

namespace skud {

// What a function's caller found, when it ran a configuration.
struct StepReport {
  Outcome outcome = Outcome::kTimed;
  int result = 0;  // Of a check: it is the same for results that agree.
  double error = 0;
  double time_us = 0;
  std::string detail;
};

enum class TrialStep : uint8_t { kCheck = 1, kTime = 2 };

// An error ends the search.
using TakeStep = std::function<absl::StatusOr<StepReport>(TrialStep, const Variant&)>;

struct FunctionSearch {
  const Key& key;
  const Configurations& configurations;
  SearchBudget budget;
  std::vector<Point> first;      // These are tried whatever the budget.
  std::vector<Trial> condemned;  // These are not tried.
  std::vector<Trial> elsewhere;  // Of the same function, on another device or size.
};

// Checks the configurations that a Strategy chooses, and races the fastest of those whose result is
// the commonest. If there is a tie for that, the result that came first stands. It fills in the
// decision's key, winner, times and trials. FailedPrecondition if none works.
absl::StatusOr<Decision> SearchFunction(const FunctionSearch& search, const TakeStep& take);

}  // namespace skud
