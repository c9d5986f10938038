#pragma once

#include <vector>

#include "kernels/op/op.h"

namespace skud {

// The ops that lower to maps, in groups.
std::vector<Op> LayoutOps();
std::vector<Op> ElementwiseOps();
std::vector<Op> TernaryOps();
std::vector<Op> IndexingOps();

}  // namespace skud
