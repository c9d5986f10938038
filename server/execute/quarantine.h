#pragma once

#include "server/plan/builder.h"

namespace skud {

// Runs a user's kernel for Execute: in a process of its own, on copies of the tensors that lie at
// `pointers` on `holder`. So whatever it does, the daemon and other clients' buffers are unharmed.
// Aborted if it faults, and DeadlineExceeded if it passes `longest`. An error from `check` ends it
// at once.
absl::Status RunQuarantined(const ServedPlan& served, const DeviceInfo& device, Runner& holder,
                            const Pointers& pointers, const TunerOptions& options,
                            absl::Duration longest, const std::function<absl::Status()>& check);

}  // namespace skud
