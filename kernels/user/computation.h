#pragma once

#include "kernels/op/op.h"

namespace skud {

// Nothing is known of what a user's op computes, but the sizes of its tensors.
LowerFunction LowerUsers;

}  // namespace skud
