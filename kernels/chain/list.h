#pragma once

#include "kernels/chain/chain.h"
#include "kernels/op/op.h"

namespace skud {

// A fused call's tensors, with the strides of its whole shape, and its operations. Equal operations
// are one, none is unused, and their order owes nothing to names or to the order of the lets.
Chain ListChain(const Call& call);

}  // namespace skud
