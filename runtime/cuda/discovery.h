#pragma once

#include <string>

#include "runtime/cuda/api.h"
#include "runtime/device.h"

namespace skud {

// The GPUs that skud can compile for and share between processes. Unless it `needs_nvrtc`, also
// those that it cannot compile for, whose `compiler` is empty.
Inventory FindGpus(bool needs_nvrtc = true);

// As nvidia-smi prints it. A MIG instance has its own.
absl::StatusOr<std::string> UuidOf(const cu::Api& api, cu::Device device);

absl::StatusOr<cu::Device> FindGpu(const cu::Api& api, absl::string_view uuid);

}  // namespace skud
