#pragma once

#include "kernels/common/portable/base.cuh"

namespace skud::portable {

// A unit is a `run` of neighbouring elements in each slice. It takes the indices in order, so the
// last of equal ones wins. `slice` has, for each other dim from the innermost, its extent and its
// strides in `dest` and `source`. Gives whether all the indices were in range.
SKUD_INLINE bool CopyToIndices(const auto& a, I64 unit) {
  auto* dest = a.dest;
  const auto* source = a.source;
  for (int d = 0; unit > 0; unit /= a.slice[d], d += 3) {
    dest += unit % a.slice[d] * a.slice[d + 1];
    source += unit % a.slice[d] * a.slice[d + 2];
  }
  bool is_in_range = true;
  for (I64 i = 0; i < a.count; ++i) {
    const I64 index = a.indices[i * a.along[2]];
    if (index < 0 || index >= a.limit) {
      is_in_range = false;
      continue;
    }
#ifdef SKUD_CUDA
    dest[index * a.along[0]] = source[i * a.along[1]];
#else
    __builtin_memcpy(dest + index * a.along[0], source + i * a.along[1], a.run * sizeof(*dest));
#endif
  }
  return is_in_range;
}

}  // namespace skud::portable
