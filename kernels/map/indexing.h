#pragma once

#include "kernels/op/op.h"

// In a kernel, an index that is out of range reads zeros, and adds nothing.

namespace skud {

// Checks `dim` and a list of indices, which is the second operand. It gives the first operand's
// shape, with as many places along `dim` as there are indices.
absl::StatusOr<Dims> SelectedShape(AttributeReader& reader, Call& call);

}  // namespace skud
