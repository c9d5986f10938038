#pragma once

#include "kernels/family/family.h"
#include "kernels/gemm/gemm.h"

namespace skud {

// tiles/mM-nN-kK-bB-dD-gG: registers of M rows by N vectors, over K words at a time, with B KiB of
// the second operand packed. With d1 it uses bf16 dot products.
const Family& CpuTilesFamily();

// skinny/mM-tT-gG-pP: M rows at a time, with no packing of B. With t1 it runs transposed.
const Family& CpuSkinnyFamily();

// panels/...: as panel_product.h has it. It is the only one for a constant B.
const Family& CpuPanelsFamily();

const Family& GemmLoopFamily();

// simt/tT: tiles of side T.
const Family& CudaSimtFamily();

// skinny/mM-nN-uU: M x N outputs a warp, U vectors a column in flight.
const Family& CudaSkinnyFamily();

// mma/...: as tile_product.h has it.
const Family& CudaMmaGemmFamily();

// Adds one step of a small simt kernel, as part of a larger recipe. It leaves the recipe's
// guarantee alone.
void AppendSimt(Recipe& recipe, const Task& task, const Gemm& gemm);

// The same for a step that applies its chain to `sums`, which are in the math precision.
void AppendThen(Recipe& recipe, const Task& task, const Gemm& gemm, const Access& sums);

// cublas/pP-eE-xX-mM: GEMM by cuBLASLt's first suggestion.
//   p  1 if misaligned operands are staged through aligned workspace
//   e  1 if the library applies the epilogue, and 0 if a second step does
//   x  1 if tensor cores may be used; for f32 that is TF32
//   m  the library's own workspace, in KiB
// A discovered variant adds the nine numbers of one algorithm; see kAlgorithmParameters.
const Family& CublasFamily();

// Whether the library is installed, and the task's contract lets it compete.
bool CublasMayServe(const Task& task);

}  // namespace skud
