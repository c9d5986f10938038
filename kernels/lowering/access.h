#pragma once

#include "kernels/lowering/map.h"
#include "kernels/ops/op.h"

namespace skud {

// The element that stands for all of its size where bits are only moved, so they share binaries.
Element WordOf(int64_t bytes);

// The tensor in `slot` with its own strides, as its elements or as words.
Access ElementAccess(const Call& call, int slot);
Access WordAccess(const Call& call, int slot);

}  // namespace skud
