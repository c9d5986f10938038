#pragma once

#include "kernels/ops/op.h"

// The ternary elementwise ops' entries for the table; see Op.

namespace skud {

CheckFunction CheckBroadcast, CheckScaled, CheckWhere;

ReferenceFunction ClampReference, FmaReference, AddcmulReference, AddcdivReference, WhereReference;

}  // namespace skud
