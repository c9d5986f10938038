#pragma once

#include "kernels/ops/op.h"

// GEMM's entry for the table; see Op.

namespace skud {

CheckFunction CheckGemm;
ReferenceFunction GemmReference;

}  // namespace skud
