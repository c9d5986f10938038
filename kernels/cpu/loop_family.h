#pragma once

#include "kernels/family.h"

namespace skud {

// loop/tT-bB: T threads, over square blocks of side B, or whole rows if B is 0. These are built
// into the daemon. They serve a CPU that has no compiler, and judge the vector kernels on small
// problems.
const Family& LoopFamily();

}  // namespace skud
