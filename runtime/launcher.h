#pragma once

#include "absl/status/status.h"

namespace skud {

// A plan's steps, ready to launch. The worker, the daemon and the client all run plans through one.
class Launcher {
 public:
  virtual ~Launcher() = default;

  // Takes one pointer for each slot, and allocates nothing. On a GPU it queues the steps on
  // `stream` and does not wait, so a graph can capture it. On the CPU they are done when it
  // returns. Thread-safe.
  virtual absl::Status Launch(void* const* pointers, void* stream) const = 0;
};

}  // namespace skud
