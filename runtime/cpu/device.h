#pragma once

#include "runtime/device.h"

namespace skud {

// It runs kernels on at most so many threads.
std::unique_ptr<Device> OpenCpu(int threads);

absl::StatusOr<Memory> AllocateOnHost(int64_t bytes);
int64_t HostMemoryBytes();

// The value on the first line of a /proc file that begins with `name`.
std::string ProcField(const char* path, absl::string_view name);

}  // namespace skud
