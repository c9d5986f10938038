#pragma once

#include "kernels/cpu/crew.h"
#include "kernels/lowering/chain.h"

namespace skud {

// Interprets a chain, for a CPU that has no compiler.
void RunChain(const Chain& chain, Crew crew, void* const* pointers);

}  // namespace skud
