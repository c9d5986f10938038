#pragma once

#include "kernels/common/portable/base.cuh"

namespace skud::portable {

// Moves `recent` into `total`, and leaves in it what the rounding lost, as Kahan's summation does.
// A sum that does this every so many terms has an error that does not grow with its length. It
// takes numbers or vectors of them.
template <typename M>
SKUD_INLINE void Bank(M& total, M& recent) {
  const M sum = total + recent;
  recent = sum * 0 == 0 ? recent - (sum - total) : M{};
  total = sum;
}

}  // namespace skud::portable
