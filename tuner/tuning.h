#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "core/store.h"
#include "tuner/lab.h"
#include "tuner/peers.h"

namespace skud {

enum class Urgency : uint8_t {
  kLater,       // After the retry delay: to measure a provisional winner again.
  kBackground,  // No one waits.
  kWaited,
  kForced,  // Someone waits, and wants a new measurement even if there is a decision.
};

// The work of deciding one key, which may take several attempts.
class Tuning {
 public:
  // What an attempt uses.
  struct Means {
    const DeviceInfo& device;
    const Catalog& catalog;
    Store& store;
    Peers& peers;
    Lab& lab;
    std::function<absl::Status()> pause;           // As for Search.
    std::function<void(absl::Duration)> on_raced;  // Called when a race has run to its end.
  };

  // The attempts that should be made again.
  static absl::Status DeviceIsBusy() { return absl::AbortedError("the device is busy"); }
  static absl::Status HeldElsewhere() { return absl::AbortedError("another node is tuning it"); }

  // Before the next attempt, when this many before the last were also held elsewhere.
  static std::chrono::milliseconds PauseWhileHeld(int times_held);

  explicit Tuning(Task task) : task_(std::move(task)) {}

  const Task& task() const { return task_; }

  // Finds the key decided, here or by a peer, or else races it. The decision is in the store.
  absl::StatusOr<Decision> Attempt(Urgency urgency, const Means& means);

 private:
  absl::StatusOr<Decision> Measure(const Means& means) const;

  Task task_;
  std::optional<Decision> measured_;  // By an attempt whose claim lapsed, so not yet published.
};

}  // namespace skud
