#pragma once

#include "kernels/family.h"

namespace skud {

// cublas/pP-eE-xX-mM: GEMM by cuBLASLt's first suggestion.
//   p  1 if misaligned operands are staged through aligned workspace
//   e  1 if the library applies the epilogue, and 0 if a map does afterwards
//   x  1 if tensor cores may be used; for f32 that is TF32
//   m  the library's own workspace, in KiB
// A discovered variant adds the nine numbers of one algorithm; see kAlgorithmParameters.
const Family& CublasFamily();

// Whether the library is installed, and the task's contract lets it compete.
bool CublasMayServe(const Task& task);

}  // namespace skud
