#pragma once

#include "kernels/lowering/map.h"
#include "kernels/ops/op.h"

namespace skud {

// The element that stands for all of its size where bits are only moved, so they share binaries.
Element WordOf(int64_t bytes);

// The tensor in `slot`, as words, with its own strides.
Access WordAccess(const Call& call, int slot);

}  // namespace skud
