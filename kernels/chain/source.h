#pragma once

#include <string>

#include "kernels/chain/passes.h"
#include "kernels/chain/then.h"
#include "kernels/common/parameters.h"

namespace skud {

// The struct `Chain` that operations.cuh describes, for a GPU or for the CPU's vectors. It is
// made of the list alone, so nothing that a user wrote is in it.
std::string ChainSource(const Chain& chain, const ChainPasses& passes, bool is_for_gpu);

// Declares `data`, with a pointer for each tensor, and `literals`.
void DeclareChainArguments(KernelParameters& kernel, const Chain& chain);

// The struct `Then` that then.cuh describes, and its arguments `then_data` and `then_numbers`.
std::string ThenSource(const Then& then, bool is_for_gpu);
void DeclareThenArguments(KernelParameters& kernel, const Then& then);

}  // namespace skud
