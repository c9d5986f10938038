#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <stop_token>

#include "core/plan/store.h"
#include "kernels/op/task.h"
#include "tuner/worker/progress.h"

namespace skud {

// The other nodes that might tune the same keys. What they have decided arrives through the node's
// own store. Every call returns soon, whatever has become of them. Thread-safe.
class Peers {
 public:
  virtual ~Peers() = default;

  // Brings what they know of the task's key into the store, waiting for at most `timeout`.
  // True if one of them is tuning it.
  virtual bool Fetch(const Task& task, absl::Duration timeout) = 0;

  // Their decisions. An error if they cannot be asked.
  virtual absl::StatusOr<Page> List(const Filter& filter, const PageRequest& request) = 0;

  // False if another node has just begun to tune the key. Otherwise this one may, until Release or
  // until its progress stops, and the store has any decision that came first.
  virtual bool Claim(const Task& task, Progress progress) = 0;
  virtual void Release(const Task& task) = 0;

  // Stores a claimed key's decision, and offers it to the others. False, with nothing stored, if
  // the claim has lapsed, or `stop` has been requested by the time that the store is ours.
  virtual absl::StatusOr<bool> Publish(const Decision& decision, std::stop_token stop) = 0;
};

}  // namespace skud
