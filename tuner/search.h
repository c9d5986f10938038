#pragma once

#include "core/store.h"
#include "tuner/lab.h"

namespace skud {

struct SearchLimits {
  absl::Duration budget;     // Past half of it, no more candidates enter the race.
  bool is_thorough = false;  // The last race was not settled, so this one may be longer.
};

// Tunes one task, which is not empty: verifies its candidates, races those that are right, and
// puts the winner through the harder checks that serving a whole key calls for. It skips variants
// that `store` has condemned and condemns others at once, but does not store the decision.
absl::StatusOr<Decision> Search(const Task& task, const Catalog& catalog, Lab& lab, Store& store,
                                SearchLimits limits);

}  // namespace skud
