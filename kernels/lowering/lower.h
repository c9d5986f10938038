#pragma once

#include "kernels/lowering/lowered.h"
#include "kernels/ops/op.h"

namespace skud {

// Raise it when a change to lowering calls for tuning every key again.
inline constexpr int kLoweringVersion = 1;

// The call in the form that kernels take.
Lowered Lower(const Call& call);

// The fewest bytes that it must read and write. Memory comes in 32-byte sectors.
int64_t LeastBytes(const Lowered& lowered);

// Each up to a power of two, as keys have them.
Dims RoundedUp(Dims extents);

// Entries for the op table.
LowerFunction LowerPad, LowerConcat, LowerPermute, LowerRepeat, LowerFlip, LowerRoll, LowerMeshgrid,
    LowerFill, LowerWriteSlice, LowerContiguize, LowerTriu, LowerTril, LowerGather,
    LowerIndexSelect, LowerEmbedding, LowerIndexAdd, LowerGemm, LowerFused;

Lowered LowerBroadcast(const Call& call, Function function);

template <Function kFunction>
Lowered LowerElementwise(const Call& call) {
  return LowerBroadcast(call, kFunction);
}

Lowered LowerFold(const Call& call, Fold fold);

template <Fold kFold>
Lowered LowerRows(const Call& call) {
  return LowerFold(call, kFold);
}

}  // namespace skud
