#pragma once

#include "tuner/worker/trial/checker.h"

namespace skud {

// The plain variant is held against the op's reference at sampled elements. All that a candidate
// writes is then compared with what that one wrote, on the device. A candidate runs twice: over
// poisoned workspace, and then over what its first run left there.
absl::StatusOr<std::unique_ptr<Checker>> OpenPlainChecker(TrialSetup& setup,
                                                          const Standard& standard);

}  // namespace skud
