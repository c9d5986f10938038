#pragma once

#include "runtime/device.h"

namespace skud {

// Host memory that shares huge pages with its neighbours, so that streaming through a model's
// weights misses the TLB seldom. It goes back to the system when it is freed. Thread-safe.
absl::StatusOr<Memory> AllocateInHugePages(int64_t bytes);

}  // namespace skud
