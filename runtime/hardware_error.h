#pragma once

#include "absl/status/status.h"
#include "absl/strings/cord.h"

namespace skud {

inline constexpr char kHardwareErrorMark[] = "skud/hardware-error";

// DataLoss, as for any lost context, but it says nothing about the kernel that was running.
inline absl::Status HardwareError(absl::string_view message) {
  absl::Status status = absl::DataLossError(message);
  status.SetPayload(kHardwareErrorMark, absl::Cord());
  return status;
}

inline bool IsHardwareError(const absl::Status& status) {
  return status.GetPayload(kHardwareErrorMark).has_value();
}

}  // namespace skud
