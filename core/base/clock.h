#pragma once

#include <chrono>
#include <functional>

#include "absl/time/time.h"

namespace skud {

// What the daemon's delays and expiries go by. It never goes back, and is not the time of day.
// Thread-safe.
using Clock = std::function<absl::Time()>;

inline absl::Time SteadyNow() {
  return absl::UnixEpoch() + absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

}  // namespace skud
