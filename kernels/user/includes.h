#pragma once

#include "core/plan/device_info.h"
#include "kernels/op/op.h"

namespace skud {

// The files, with the headers that they include as those are now, where the compiler finds them. It
// runs the preprocessor.
OpSource WithIncludeDigests(SourceFiles files, const HostTarget& target);

}  // namespace skud
