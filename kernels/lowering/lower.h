#pragma once

#include "kernels/lowering/map.h"
#include "kernels/ops/op.h"

namespace skud {

// The call as maps, simplified.
Lowered Lower(const Call& call);

// The fewest bytes that the maps must read and write. Memory comes in 32-byte sectors.
int64_t LeastBytes(const Lowered& lowered);

// Entries for the op table.
LowerFunction LowerPad, LowerConcat, LowerPermute, LowerRepeat, LowerFlip, LowerRoll, LowerMeshgrid,
    LowerFill, LowerWriteSlice, LowerContiguize, LowerTriu, LowerTril;

Lowered LowerBroadcast(const Call& call, Function function);

template <Function kFunction>
Lowered LowerElementwise(const Call& call) {
  return LowerBroadcast(call, kFunction);
}

}  // namespace skud
