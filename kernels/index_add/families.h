#pragma once

#include "kernels/family/family.h"
#include "kernels/index_add/index_add.h"

namespace skud {

// indexadd/wW-gG: tiles that are W bytes wide.
const Family& CpuIndexAddFamily();

const Family& IndexAddLoopFamily();

// indexadd/lL-aA: with lists of each place's terms, with atomics, or with neither.
const Family& CudaIndexAddFamily();

}  // namespace skud
