#pragma once

#include "kernels/family/family.h"
#include "kernels/fold/fold.h"

namespace skud {

// rows/kK-gG-sS-pP: up to K parts a row.
const Family& CpuRowsFamily();

// columns/wW-kK-gG-sS: W vectors of rows side by side.
const Family& CpuColumnsFamily();

// strips/tT-gG-sS-pP: rows of up to 256, a vector of rows at a time. With t1 they are transposed.
const Family& CpuStripsFamily();

const Family& FoldLoopFamily();

// reduce/vV-uU-gG-sS: accesses of up to V bytes, U chunks a thread in flight, G threads a row, and
// up to S parts a row. With -c1, from sm90 on, the parts are the blocks of a cluster.
const Family& CudaReduceFamily();

// columns/uU-sS: the same for rows that lie side by side.
const Family& CudaColumnsFamily();

}  // namespace skud
