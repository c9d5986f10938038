#pragma once

#include <string>

#include "skud/v1/service.pb.h"

namespace skud {

// The trials that were made, in order, in version 1.0.0 of the T4 results format. Times are in
// milliseconds.
std::string AsT4(const v1::ExplainResponse& explanation);

}  // namespace skud
