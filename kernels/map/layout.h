#pragma once

#include "kernels/op/op.h"

// The parts of the shape and layout ops; see Op.

namespace skud {

// pad's Call::extra. That of triu and tril is the diagonal, an int64_t.
enum class PadMode : uint8_t { kConstant = 1, kReflect = 2, kReplicate = 3, kCircular = 4 };

ReferenceFunction PadReference, ConcatReference, PermuteReference, RepeatReference, FlipReference,
    RollReference, MeshgridReference, FillReference, WriteSliceReference, ContiguizeReference,
    TriuReference, TrilReference;

LowerFunction LowerPad, LowerConcat, LowerPermute, LowerRepeat, LowerFlip, LowerRoll, LowerMeshgrid,
    LowerFill, LowerWriteSlice, LowerContiguize, LowerTriu, LowerTril;

}  // namespace skud
