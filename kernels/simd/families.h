#pragma once

#include <array>
#include <vector>

#include "kernels/family.h"

// The CPU's vector kernels. All but the GEMM tiles' sizes are arguments, so a key's variants share
// one binary. These parameters are common:
//   g  the KiB that a task moves, or 0 to do all on one thread
//   s  1 for streaming stores, which go around the caches
//   p  how many bytes ahead to prefetch

namespace skud {

const std::vector<const Family*>& SimdFamilies();

// map/gG-sS-pP-oO. With o1 it goes in the order of its input, and not of its output.
const Family& SimdMapFamily();

// transpose/rR-cC-gG-sS: tiles with runs of R bytes in the output and of C in the input.
const Family& SimdTransposeFamily();

// channels/gG-sS-pP: a transpose that has a side of at most 8.
const Family& SimdChannelsFamily();

// rows/kK-gG-sS-pP: folds, with up to K parts a row. columns/wW-kK-gG-sS: folds of W vectors of
// rows side by side.
const Family& SimdRowsFamily();
const Family& SimdColumnsFamily();

// strips/tT-gG-sS-pP: folds of rows of up to 256, a vector of rows at a time. With t1 they are
// transposed.
const Family& SimdStripsFamily();

// Fused chains: map/gG-sS-pP with no fold, and else rows/kK-gG-sS-pP or columns/kK-gG.
// Any chain of short rows may also run as columns.
std::array<const Family*, 3> SimdChainFamilies();

// indexadd/wW-gG: tiles that are W bytes wide.
const Family& SimdIndexAddFamily();

// tiles/mM-nN-kK-bB-dD-gG: GEMM in registers of M rows by N vectors, over K words at a time, with B
// KiB of the second operand packed. With d1 it uses bf16 dot products.
const Family& SimdTilesFamily();

// skinny/mM-tT-gG-pP: GEMM, M rows at a time, with no packing of B. With t1 it runs transposed.
const Family& SimdSkinnyFamily();

}  // namespace skud
