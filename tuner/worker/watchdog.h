#pragma once

#include "absl/time/time.h"
#include "tuner/worker/heartbeat.h"

namespace skud {

// Decides when a worker has taken too long over one request. It sees only numbers.
//
// Work is charged for the time that it ran or chose to sleep. It is not charged while the worker is
// stopped, or waits for a core or a disk, nor while the daemon itself was not looking.
class Watchdog {
 public:
  struct Limits {
    absl::Duration setting_up;
    absl::Duration candidate;
  };

  enum class State : uint8_t { kRunnable, kAsleep, kStopped };

  struct Glance {
    absl::Duration elapsed;  // Since the last one.
    absl::Duration cpu;      // That the worker has used since then.
    State state;
    Heartbeat::Beat beat;
  };

  enum class Alarm : uint8_t {
    kNone,
    kCandidateOverdue,
    kSettingUpOverdue,
    kStalled,  // It is stopped or starved, or its compiler is. That says nothing about any kernel.
  };

  static constexpr absl::Duration kLongestGlance = absl::Milliseconds(100);
  static constexpr absl::Duration kLongestStop = absl::Milliseconds(500);
  static constexpr absl::Duration kLongestStarvation = absl::Minutes(1);
  static constexpr absl::Duration kLongestCompile = absl::Minutes(5);

  explicit Watchdog(Limits limits) : limits_(limits) {}

  Alarm Observe(const Glance& glance);

  absl::Duration charged() const { return charged_; }  // For the whole request.

 private:
  Limits limits_;
  uint32_t step_ = 0;
  absl::Duration charged_;
  absl::Duration for_step_;
  absl::Duration stopped_;
  absl::Duration uncharged_;
};

}  // namespace skud
