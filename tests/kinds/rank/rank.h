#pragma once

#include "kernels/common/access.h"
#include "kernels/family/family.h"

// The smallest kind of computation, which CONTRIBUTING.md walks through. `rank x` gives each
// element of a matrix the count of those in its row that are smaller.

namespace skud {

struct Ranking {
  int64_t rows = 0;
  int64_t length = 0;
  Access input;
  Access output;
};

// count/uU-gG: U elements are ranked in each pass over their row.
const Family& CpuCountFamily();

}  // namespace skud
