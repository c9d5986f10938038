#pragma once

#include <string>

#include "core/plan/decision.h"
#include "core/plan/device_info.h"

namespace skud::test {

// With every optional field of its key set, and text that would be dangerous as SQL or HTML.
Decision SampleDecision(int64_t extent = 64, const std::string& compiler = "NVRTC 13.0");

// The index-th of up to a million decisions with distinct keys, which a daemon with that device
// would serve. Each has twelve trials, about as many as a GPU's race, with made-up times.
Decision NumberedDecision(int index, const DeviceInfo& device);

}  // namespace skud::test
