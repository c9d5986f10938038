#pragma once

#include <string>

#include "tuner/worker/trial_runner.h"

// The checks that a variant must pass before it serves a key. Each gives the first trial that
// failed, or else one that is kTimed.

namespace skud {

// What a verification is to show a variant right for.
enum class Coverage : uint8_t { kKey, kExactShape };

// On this task, and on its harder scenarios.
absl::StatusOr<Trial> VerifyOn(const Task& task, const Candidate& candidate, const Catalog& catalog,
                               TrialRunner& runner);

// For a winner, which has already been checked on the task itself.
absl::StatusOr<Trial> VerifyWinner(const Task& task, const Candidate& winner,
                                   const Catalog& catalog, TrialRunner& runner);

// For any other: on the smallest problem that runs the same binaries, or for a variant with a
// scope, on one as like the task as is quick.
absl::StatusOr<Trial> VerifyVariant(const Task& task, const Variant& variant,
                                    const Catalog& catalog, TrialRunner& runner);

// For a variant that serves the task's key: on the task alone. If it passes, the trial's
// time is the runner's plain_time.
absl::StatusOr<Trial> VerifyExactly(const Task& task, const Variant& variant, TrialRunner& runner);

// A decision's `driver`, once it has passed today's checks on the task's device.
std::string CheckedUnder(const Task& task);

// Equal for any two uses of a candidate that one verification covers.
std::string VerificationOf(const Task& task, const Candidate& candidate,
                           Coverage coverage = Coverage::kKey);

}  // namespace skud
