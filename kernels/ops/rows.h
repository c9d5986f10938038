#pragma once

#include "kernels/ops/op.h"

// The entries for ops that fold rows: reductions, softmax, norms and cumsum; see Op. Each check
// leaves the folded dims in Attributes::dims.

namespace skud {

CheckFunction CheckSum, CheckExtreme, CheckPlace, CheckAlongDim, CheckNorm;

ReferenceFunction SumReference, MeanReference, MaxReference, MinReference, LogsumexpReference,
    ArgmaxReference, ArgminReference, SoftmaxReference, LogSoftmaxReference, RmsNormReference,
    LayerNormReference, CumsumReference;

}  // namespace skud
