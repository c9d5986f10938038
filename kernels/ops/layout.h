#pragma once

#include "kernels/ops/op.h"

// The shape and layout ops' entries for the table; see Op.

namespace skud {

CheckFunction CheckPad, CheckConcat, CheckPermute, CheckRepeat, CheckFlip, CheckRoll, CheckMeshgrid,
    CheckFill, CheckWriteSlice, CheckContiguize, CheckTriangle;

ReferenceFunction PadReference, ConcatReference, PermuteReference, RepeatReference, FlipReference,
    RollReference, MeshgridReference, FillReference, WriteSliceReference, ContiguizeReference,
    TriuReference, TrilReference;

}  // namespace skud
