#pragma once

#include <string>

#include "server/listener.h"
#include "server/node.h"

namespace skud {

struct DaemonOptions {
  ListenerOptions listener;
  NodeOptions node;
  std::string metrics_address;  // Empty for none.
  int64_t kernel_cache_bytes = int64_t{1} << 30;
  absl::Duration exit_when_idle = absl::InfiniteDuration();
};

// Serves until SIGTERM, SIGINT or `exit_when_idle`, which is success, or until its own CUDA context
// is lost. It must be called before the process has other threads.
absl::Status RunDaemon(const Catalog& catalog, const DaemonOptions& options);

}  // namespace skud
