#pragma once

#include "kernels/comparison.h"
#include "tuner/worker/reference_check.h"

namespace skud {

// After a chain's sum, a comparison or a cancellation can make any difference of the last bit. So
// the reference has the last word on each element of an output that differs from the plain
// variant's. Up to the first that it does not allow, they are given the plain variant's value.
//
// False if so many differ that it would take too long to tell.
absl::StatusOr<bool> Appeal(const Task& task, int slot, Tolerance tolerance, const Scratch& scratch,
                            const ReferenceSamples& reference, Device& device);

}  // namespace skud
