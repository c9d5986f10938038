#pragma once

#include "kernels/common/cpu/vector.simd.h"

namespace skud::simd {

template <int kAtOnce, typename Arguments>
SKUD_FORCED void RankRows(const Arguments& a, I64 begin, I64 end) {
  for (I64 row = begin; row < end; ++row) {
    const auto at = [&](I64 i) { return a.x[row * a.strides[0] + i * a.strides[1]]; };
    for (I64 first = 0; first < a.length; first += kAtOnce) {
      F32 own[kAtOnce];
      I32 smaller[kAtOnce] = {};
      for (int i = 0; i < kAtOnce; ++i) own[i] = at(Min(first + i, a.length - 1));
      for (I64 j = 0; j < a.length; ++j) {
        for (int i = 0; i < kAtOnce; ++i) smaller[i] += at(j) < own[i] ? 1 : 0;
      }
      for (I64 i = first; i < Min(first + kAtOnce, a.length); ++i)
        a.out[row * a.length + i] = smaller[i - first];
    }
  }
}

}  // namespace skud::simd
