#pragma once

#include <cstdint>

#include "core/decision.h"
#include "kernels/task.h"

namespace skud {

// The other nodes that might tune the same keys. What they have decided arrives through the node's
// own store. Every call returns soon, whatever has become of them. Thread-safe.
class Peers {
 public:
  virtual ~Peers() = default;

  // Brings what they know of the task's key into the store, waiting for at most `patience`.
  // True if one of them is tuning it.
  virtual bool Fetch(const Task& task, absl::Duration patience) = 0;

  // False if another node has just begun to tune the key. Otherwise this one may, until Release,
  // and the store has any decision that came first.
  virtual bool Claim(const Task& task) = 0;
  virtual void Release(const Task& task) = 0;

  // Stores a claimed key's decision, and offers it to the others. False, with nothing stored, if
  // the claim has lapsed.
  virtual absl::StatusOr<bool> Publish(const Decision& decision) = 0;
};

}  // namespace skud
