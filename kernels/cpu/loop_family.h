#pragma once

#include "kernels/family.h"

namespace skud {

// The CPU's only family. loop/tT-bB: T threads, over square blocks of side B, or whole rows if B is
// 0.
const Family& LoopFamily();

}  // namespace skud
