#pragma once

#include "kernels/cpu/crew.h"
#include "kernels/lowering/lowered.h"

// The CPU's loops for what is not a map. One thread makes each output, in one order, so the number
// of threads never changes the bits.

namespace skud {

void RunReduction(const Reduction& reduction, Crew crew, void* const* pointers);
void RunIndexAdd(const IndexAdd& add, Crew crew, void* const* pointers);
void RunGemm(const Gemm& gemm, Crew crew, void* const* pointers);

}  // namespace skud
