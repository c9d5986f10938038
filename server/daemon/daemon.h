#pragma once

#include <string>

#include "server/daemon/installation.h"
#include "server/rpc/listener.h"
#include "server/rpc/node.h"

namespace skud {

struct DaemonOptions {
  ListenerOptions listener;
  NodeOptions node;
  std::string metrics_address;  // Empty for none.
  int64_t kernel_cache_bytes = int64_t{1} << 30;
  std::string plans;              // A saved file, to serve in place of any database or fleet.
  bool has_own_database = false;  // Then that is in the state folder, whatever `node` says.
  absl::Duration exit_when_idle = absl::InfiniteDuration();
};

// Serves until SIGTERM, SIGINT or `exit_when_idle`, which is success; until its own CUDA context is
// lost; or until the program must be started afresh after an upgrade, which is Cancelled.
// It must be called before the process has other threads.
absl::Status RunDaemon(const Catalog& catalog, DaemonOptions options, Installation& installation);

}  // namespace skud
