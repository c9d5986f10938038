#include "tuner/schedule/host_load.h"

#include <sched.h>

#include <array>
#include <cmath>
#include <vector>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/text.h"

namespace skud {
namespace {

constexpr absl::Duration kShortestWatch = absl::Milliseconds(250);
constexpr absl::Duration kLongestWatch = absl::Seconds(2);
constexpr double kMostQuietShareOfQuota = 0.25;

}  // namespace

double HostLoad::FreeCores(absl::string_view stat, absl::Time now, absl::Duration quota_used) {
  if (now - seen_ < kShortestWatch) return free_cores_;
  std::array<cpu_set_t, 8> own{};
  sched_getaffinity(0, sizeof(own), own.data());
  int cores = 0;
  int64_t free_ticks = 0;
  int64_t all_ticks = 0;
  for (absl::string_view line : absl::StrSplit(stat, '\n')) {
    if (!absl::ConsumePrefix(&line, "cpu")) continue;
    // Its number; then user, nice, system, idle, iowait, irq and softirq.
    const std::vector<int64_t> fields = ParseIntegers(line, ' ').value_or(std::vector<int64_t>());
    if (fields.size() < 8 || !CPU_ISSET_S(fields[0], sizeof(own), own.data())) continue;
    ++cores;
    free_ticks += fields[2] + fields[4] + fields[5];
    for (int i = 1; i < 8; ++i) all_ticks += fields[i];
  }
  const bool is_quiet = quota_used - quota_used_ <= kMostQuietShareOfQuota * (now - seen_);
  if (is_quiet && all_ticks <= all_ticks_) {
    free_cores_ = INFINITY;
  } else if (!is_quiet || now - seen_ > kLongestWatch) {
    free_cores_ = 0;
  } else {
    free_cores_ = cores * static_cast<double>(free_ticks - free_ticks_) /
                  static_cast<double>(all_ticks - all_ticks_);
  }
  free_ticks_ = free_ticks;
  all_ticks_ = all_ticks;
  quota_used_ = quota_used;
  seen_ = now;
  return free_cores_;
}

}  // namespace skud
