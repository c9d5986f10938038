#pragma once

#include <string>

#include "tuner/jobs.h"
#include "tuner/lab.h"

// The checks that a variant must pass before it serves a key. Each gives the first trial that
// failed, or else one that is kTimed.

namespace skud {

// On this task and its harder kin.
absl::StatusOr<Trial> VerifyOn(const Task& task, const Candidate& candidate, Lab& lab);

// For a winner, which has already been checked on the task itself.
absl::StatusOr<Trial> VerifyWinner(const Task& task, const Candidate& winner,
                                   const Catalog& catalog, Lab& lab);

// For any other: on the smallest problem that runs the same binaries, or for a variant with a
// scope, on one as like the task as is quick.
absl::StatusOr<Trial> VerifyVariant(const Task& task, const Variant& variant,
                                    const Catalog& catalog, Lab& lab);

// For a user's variant that serves the task's key: on the task alone. If it passes, the trial's
// time is the lab's plain_time.
absl::StatusOr<Trial> VerifyExactly(const Task& task, const Variant& variant, Lab& lab);

// A decision's `driver`, once it has passed today's checks on the task's device.
std::string CheckedUnder(const Task& task);

// Equal for any two uses of a candidate that one verification covers.
std::string VerificationOf(const Task& task, const Candidate& candidate,
                           Coverage coverage = Coverage::kKey);

}  // namespace skud
