#pragma once

#include "kernels/common/portable/base.cuh"

namespace skud::portable {

// How a map's output falls into aligned vectors.
enum class Walk : U8 {
  kEven,       // Every row is a whole number of them.
  kFlat,       // The output is dense, and one may straddle two rows.
  kShortRows,  // The output is dense, and one may straddle many.
  kRows,       // Each row has its own, and those at its ends are partial.
  kScatter,    // It does not: neighbouring elements lie apart.
};

}  // namespace skud::portable
