#pragma once

#include <memory>
#include <string>

#include "runtime/device.h"

// A process that has started NVIDIA's driver holds its device files for good, and that blocks an
// upgrade of the driver. So a child holds a GPU for the daemon's buffers and Execute calls.

namespace skud {

// The child lives as long as the result, or any Memory from it. If it dies, calls give DataLoss.
absl::StatusOr<std::shared_ptr<Runner>> OpenGpuInChild(const std::string& uuid);

// The child's body. Returns its exit status.
int RunGpuHost();

}  // namespace skud
