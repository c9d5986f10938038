#pragma once

#include <filesystem>
#include <optional>

#include "absl/time/time.h"

namespace skud {

// The CPUs in the calling thread's affinity mask.
int AffinityThreads();

// The tightest CPU quota of this process's cgroup and those above it, rounded up to whole CPUs. It
// reads cgroups v1 and v2, mounted where they usually are under `root`.
std::optional<int> QuotaThreads(const std::filesystem::path& root = "/");

// The processor time that has ever been charged to that quota, over its CPUs. So it keeps pace with
// a clock while all of the quota is in use. It is 0 unless the quota is less than the affinity
// mask.
absl::Duration QuotaUsed(const std::filesystem::path& root = "/");

// The lesser of AffinityThreads and QuotaThreads.
int UsableThreads();

}  // namespace skud
