#pragma once

#include "tuner/worker/trial/reference_samples.h"
#include "tuner/worker/trial/setup.h"

namespace skud {

// Asks the reference about each element of an output that differs from the plain variant's. Up to
// the first that it does not allow, they are given the plain variant's value.
//
// False if so many differ that it would take too long to tell.
absl::StatusOr<bool> RecheckDifferences(TrialSetup& setup, const ReferenceSamples& reference,
                                        int slot, Tolerance tolerance, Computation::Recheck how);

}  // namespace skud
