#pragma once

#include "kernels/task.h"
#include "tuner/options.h"

namespace skud {

// Of the scratch memory. However small that is, a default can be verified and bandwidth measured.
int64_t BytesForTuning(const TunerOptions& options);
int64_t BytesForSmallJobs(const TunerOptions& options);

// ResourceExhausted, naming the flag, if tuning it would need too much memory or time on any day.
absl::Status CheckAffordable(const Task& task, const TunerOptions& options);

}  // namespace skud
