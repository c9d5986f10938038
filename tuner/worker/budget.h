#pragma once

#include "kernels/op/task.h"
#include "tuner/worker/options.h"

namespace skud {

// Of the scratch memory. However small that is, a default can be verified and bandwidth measured.
int64_t BytesForTuning(const TunerOptions& options);
int64_t BytesForSmallJobs(const TunerOptions& options);

// ResourceExhausted, naming the flag, if tuning it would need too much memory or time on any day.
absl::Status CheckAffordable(const Task& task, const TunerOptions& options);

// What a process that runs a user's code may allocate on the host.
int64_t MemoryCapFor(const TunerOptions& options, const DeviceInfo& device);

}  // namespace skud
