#pragma once

#include "kernels/common/cpu/memory.simd.h"

// Transposes a square whose rows are one vector each. Shuffles that stay within 16 bytes are cheap
// on every CPU, so such groups of lanes are moved first, whole, and then transposed within.

namespace skud::simd {

// Interleaves the lower or the upper halves of each group of kGroup lanes.
template <int kGroup, int kHalf>
struct Zip {
  static constexpr int At(int i, int lanes) {
    return i % 2 * lanes + i / kGroup * kGroup + kHalf * kGroup / 2 + i % kGroup / 2;
  }
};

// The even or the odd units of kUnit lanes.
template <int kUnit, int kHalf>
struct Unzip {
  static constexpr int At(int i, int /*lanes*/) {
    return (i / kUnit * 2 + kHalf) * kUnit + i % kUnit;
  }
};

// Transposes kRows vectors of kRows 16-byte groups each.
template <int kRows, Vector V>
SKUD_FORCED void TransposeGroups(V (&rows)[kRows]) {
  using Wide = Vec<U64>;
  if constexpr (kRows > 1) {
    SKUD_UNROLLED
    for (int round = 1; round < kRows; round *= 2) {
      V next[kRows];
      SKUD_UNROLLED
      for (int i = 0; i < kRows / 2; ++i) {
        const auto a = BitCast<Wide>(rows[2 * i]);
        const auto b = BitCast<Wide>(rows[2 * i + 1]);
        next[i] = BitCast<V>(Shuffle<Unzip<2, 0>>(a, b));
        next[i + kRows / 2] = BitCast<V>(Shuffle<Unzip<2, 1>>(a, b));
      }
      SKUD_UNROLLED
      for (int i = 0; i < kRows; ++i) rows[i] = next[i];
    }
  }
}

// Transposes each group of kRows lanes across kRows vectors.
template <int kRows, Vector V>
SKUD_FORCED void TransposeWithinGroups(V (&rows)[kRows]) {
  if constexpr (kRows > 1) {
    SKUD_UNROLLED
    for (int round = 1; round < kRows; round *= 2) {
      V next[kRows];
      SKUD_UNROLLED
      for (int i = 0; i < kRows / 2; ++i) {
        next[2 * i] = Shuffle<Zip<kRows, 0>>(rows[i], rows[i + kRows / 2]);
        next[2 * i + 1] = Shuffle<Zip<kRows, 1>>(rows[i], rows[i + kRows / 2]);
      }
      SKUD_UNROLLED
      for (int i = 0; i < kRows; ++i) rows[i] = next[i];
    }
  }
}

// Strides count elements. It `streams` only to whole vectors.
template <typename T>
SKUD_APART void TransposeSquare(const T* from, I64 from_stride, T* to, I64 to_stride,
                                bool streams = false) {
  using V = Stored<T, kBytes / kSize<T>>;
  constexpr int kGroups = kBytes / 16;
  constexpr int kPerGroup = 16 / kSize<T>;
  V moved[kGroups][kPerGroup];
  SKUD_ROLLED
  for (int i = 0; i < kPerGroup; ++i) {
    V rows[kGroups];
    SKUD_UNROLLED
    for (int g = 0; g < kGroups; ++g) rows[g] = Load<V>(from + (g * kPerGroup + i) * from_stride);
    TransposeGroups(rows);
    SKUD_UNROLLED
    for (int g = 0; g < kGroups; ++g) moved[g][i] = rows[g];
  }
  SKUD_ROLLED
  for (const auto& group : moved) {
    V rows[kPerGroup];
    SKUD_UNROLLED
    for (int i = 0; i < kPerGroup; ++i) rows[i] = group[i];
    TransposeWithinGroups(rows);
    SKUD_UNROLLED
    for (int i = 0; i < kPerGroup; ++i, to += to_stride) {
      if (streams) {
        Stream(to, rows[i]);
      } else {
        Store(to, rows[i]);
      }
    }
  }
}

}  // namespace skud::simd
