#pragma once

#include "kernels/op/op.h"

// In a kernel, an index that is out of range reads zeros, and adds nothing.

namespace skud {

// Checks `dim`, a list of indices, which is the second operand, and that the third has a slice like
// the first's for each index.
absl::Status CheckSourceSlices(AttributeReader& reader, Call& call);

}  // namespace skud
