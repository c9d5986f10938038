#pragma once

#include <cstdint>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace skud {

// How many of this process's cores have lately been free. Time that went to processes of low
// priority counts as free, and that includes our own idle tuning. A cgroup's quota
// is charged for that time too, and one tuning can use it all, so under a quota no core is free
// unless the group is nearly quiet.
class HostLoad {
 public:
  // Takes the text of /proc/stat and QuotaUsed, as they are now. It gives 0 until it has watched
  // for a while, and infinity if the host does not tell.
  double FreeCores(absl::string_view stat, absl::Time now, absl::Duration quota_used = {});

 private:
  int64_t free_ticks_ = 0;
  int64_t all_ticks_ = 0;
  absl::Duration quota_used_;
  absl::Time seen_ = absl::InfinitePast();
  double free_cores_ = 0;
};

}  // namespace skud
