#pragma once

#include <cstdint>
#include <string>

#include "skud/export.h"

namespace skud {

// Where a plan's choice of kernel came from.
enum class PlanSource : uint8_t {
  kDefault = 1,  // Not measured: a guess, or the variant that the caller named.
  kTuned = 2,    // Measured here, while this request waited.
  kCache = 3,    // Measured here, earlier.
  kFleet = 4,    // Measured on another node: adopted from the fleet, or imported.
  kPinned = 5,   // Fixed by an operator.
};

// What a call does when its key is not yet tuned.
enum class OnMiss : uint8_t {
  kDefault = 1,  // Serve a default plan, and queue the tuning.
  kWait = 2,     // Wait for the tuning.
  kFail = 3,     // Fail with NOT_FOUND, and queue nothing.
};

SKUD_API std::string Name(PlanSource source);
SKUD_API std::string Name(OnMiss on_miss);

}  // namespace skud
