#pragma once

#include "kernels/op/op.h"

namespace skud {

ReferenceFunction SumReference, MeanReference, MaxReference, MinReference, LogsumexpReference,
    ArgmaxReference, ArgminReference, SoftmaxReference, LogSoftmaxReference, RmsNormReference,
    LayerNormReference, CumsumReference;

}  // namespace skud
