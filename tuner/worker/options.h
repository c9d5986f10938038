#pragma once

#include <cstdint>
#include <optional>

#include "absl/time/time.h"
#include "core/plan/device_info.h"

namespace skud {

struct TunerOptions {
  // The most device memory that one tuning may use, a quarter of it to measure bandwidth.
  int64_t scratch_bytes = int64_t{4} << 30;
  // How long one tuning may spend on its candidates, and how long one problem may take to set up.
  absl::Duration budget = absl::Minutes(1);
  // A candidate that takes this much longer than the plain variant has hung.
  absl::Duration hang_timeout = absl::Seconds(10);
  // A worker with nothing to do for this long exits, and gives its memory back.
  absl::Duration idle_timeout = absl::Seconds(10);
  // How long a disturbed or failed tuning waits to be tried again. It doubles each time.
  absl::Duration retry_delay = absl::Minutes(1);
  // Whether a tuning that no one waits for takes only the processor time that is left over.
  bool is_idle_unless_awaited = false;
  // The CPU that references are compiled for, if a saved file has the say.
  std::optional<DeviceInfo> reference_cpu;
};

}  // namespace skud
