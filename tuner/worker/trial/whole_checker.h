#pragma once

#include "tuner/worker/trial/checker.h"

namespace skud {

// Every element that a candidate writes is held against what the op's reference program gives, on
// the host. No input may change.
absl::StatusOr<std::unique_ptr<Checker>> OpenWholeChecker(TrialSetup& setup,
                                                          const Recipe& reference);

}  // namespace skud
