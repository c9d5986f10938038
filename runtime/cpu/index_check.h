#pragma once

#include "absl/status/status.h"
#include "core/plan/plan.h"
#include "runtime/cpu/team.h"

namespace skud {

// For a tensor that has an index limit, and whose first element is at `first` in host memory.
// OutOfRange names an index that is not within its bounds. Allocates nothing unless it fails.
absl::Status CheckIndices(const Tensor& tensor, const void* first, const Team& team = {});

}  // namespace skud
