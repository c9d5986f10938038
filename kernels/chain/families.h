#pragma once

#include <array>

#include "kernels/chain/chain.h"
#include "kernels/family/family.h"

namespace skud {

// map/gG-sS-pP with no fold, and else rows/kK-gG-sS-pP or columns/kK-gG. Any chain of short rows
// may also run as columns.
std::array<const Family*, 3> CpuChainFamilies();

// It interprets the chain.
const Family& ChainLoopFamily();

// reduce/vV-uU-gG-sS for a chain that folds, and else map/vV-uU-gG.
const Family& CudaChainFamily(bool folds);

}  // namespace skud
