#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "core/plan/plan.h"

// The CPU's binaries in this process. Each stays loaded until the process ends. Thread-safe.

namespace skud {

using HostEntry = void (*)(const void* arguments, int64_t begin, int64_t end, void* scratch);

bool HostHasLoaded(const std::string& binary);

// The kernel's function. Its binary is taken from `binaries` the first time.
absl::StatusOr<HostEntry> LoadHostEntry(const HostKernel& kernel, const Binaries& binaries);

}  // namespace skud
