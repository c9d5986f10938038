#pragma once

#include "core/plan/store.h"
#include "tuner/search/budget.h"
#include "tuner/search/peers.h"
#include "tuner/worker/trial_runner.h"

namespace skud {

// They must outlive the search.
struct SearchParts {
  const Catalog& catalog;
  TrialRunner& runner;
  Store& store;
  Peers& peers;
};

struct SearchLimits {
  absl::Duration budget;     // Past half of it, no more seeds enter the race.
  bool is_thorough = false;  // The last race was not settled, so this one may be longer.
  SearchObserver observer;
};

// Tunes one task, which is not empty: verifies its candidates, races those that are right, and
// puts the winner through the harder checks that serving a whole key calls for. Of a grid, only
// the best that a guided search finds are raced. It skips variants that the store has condemned and
// condemns others at once, but does not store the decision.
absl::StatusOr<Decision> Search(const Task& task, const SearchParts& parts,
                                const SearchLimits& limits);

}  // namespace skud
