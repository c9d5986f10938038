#include "runtime/cpu/limits.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace skud {
namespace {

namespace fs = std::filesystem;

struct Quota {
  double cpus;
  fs::path group;  // Below the mount.
  bool is_v2;
};

// With no quota, v2 has "max" and v1 has -1.
std::optional<double> QuotaIn(const fs::path& folder, bool is_v2) {
  int64_t quota = 0;
  int64_t period = 0;
  if (is_v2) {
    std::ifstream(folder / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<double>(quota) / static_cast<double>(period);
}

std::optional<Quota> TightestQuota(const fs::path& root) {
  std::optional<Quota> least;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',');
    const bool is_v2 = fields[1].empty();
    if (!is_v2 && std::ranges::count(controllers, "cpu") == 0) continue;
    // A container may have its own group mounted as the root, and still be told the whole path.
    const fs::path mount = root / (is_v2 ? "sys/fs/cgroup" : "sys/fs/cgroup/cpu");
    for (fs::path group = fs::path(fields[2]).relative_path();; group = group.parent_path()) {
      const std::optional<double> cpus = QuotaIn(mount / group, is_v2);
      if (cpus && (!least || *cpus <= least->cpus)) least = {*cpus, group, is_v2};
      if (group.empty()) break;
    }
  }
  return least;
}

}  // namespace

int AffinityThreads() {
  std::array<cpu_set_t, 8> mask{};  // One holds only 1,024.
  if (sched_getaffinity(0, sizeof(mask), mask.data()) != 0) return 1;
  return CPU_COUNT_S(sizeof(mask), mask.data());
}

std::optional<int> QuotaThreads(const fs::path& root) {
  const std::optional<Quota> quota = TightestQuota(root);
  if (!quota) return std::nullopt;
  return static_cast<int>(std::min(std::ceil(quota->cpus), 0x1p20));
}

absl::Duration QuotaUsed(const fs::path& root) {
  const std::optional<Quota> quota = TightestQuota(root);
  if (!quota || quota->cpus >= AffinityThreads()) return absl::ZeroDuration();
  int64_t used = 0;
  if (!quota->is_v2) {
    std::ifstream(root / "sys/fs/cgroup/cpuacct" / quota->group / "cpuacct.usage") >> used;
    return absl::Nanoseconds(used) / quota->cpus;
  }
  std::ifstream stat(root / "sys/fs/cgroup" / quota->group / "cpu.stat");
  for (std::string name; stat >> name >> used;) {
    if (name == "usage_usec") return absl::Microseconds(used) / quota->cpus;
  }
  return absl::ZeroDuration();
}

int UsableThreads() {
  const int affinity = AffinityThreads();
  return std::min(affinity, QuotaThreads().value_or(affinity));
}

}  // namespace skud
