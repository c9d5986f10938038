#pragma once

#include <filesystem>
#include <optional>

namespace skud {

// The CPUs in the calling thread's affinity mask.
int AffinityThreads();

// The tightest CPU quota of this process's cgroup and those above it, rounded up to whole CPUs. It
// reads cgroups v1 and v2, mounted where they usually are under `root`.
std::optional<int> QuotaThreads(const std::filesystem::path& root = "/");

// The lesser of the two.
int UsableThreads();

}  // namespace skud
