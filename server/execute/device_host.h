#pragma once

#include <memory>
#include <string>

#include "runtime/device.h"

// A device that a child holds for the daemon. A process that has started NVIDIA's driver holds its
// device files for good, which blocks an upgrade of the driver. And a user's kernel may do anything
// to the process that runs it.

namespace skud {

// The child lives as long as the result, or any Memory from it. If it dies, calls give DataLoss.
absl::StatusOr<std::shared_ptr<Runner>> OpenGpuInChild(const std::string& uuid);

// The same for code that cannot be trusted to end. The child's memory is capped, and it dies with
// this thread. `check` is polled during each call, and its error ends the child.
absl::StatusOr<std::shared_ptr<Runner>> OpenInCappedChild(const DeviceInfo& device,
                                                          int64_t memory_cap_bytes,
                                                          std::function<absl::Status()> check);

// The child's body. Returns its exit status.
int RunDeviceHost();

}  // namespace skud
