#pragma once

#include "kernels/common/cpu/lookahead.simd.h"
#include "kernels/gemm/cpu/packer.simd.h"

// The innermost loop of a GEMM: kRows packed rows of A by one panel of B, with the sums in
// registers.

namespace skud::simd {

// The most words of K at a time.
constexpr I64 kMostDepth = 512;

template <typename T, int kRows, int kVectors, bool kPairs>
struct RegisterTile {
  using Pack = Packer<T, kPairs>;
  using Word = typename Pack::Word;
  using M = Math<T>;
  using V = Vec<M>;
  static constexpr int kCount = kLanes<V>;
  static constexpr int kWidth = kVectors * kCount;
  static constexpr I64 kPitch = kMostDepth + kLineBytes / kSize<Word>;  // Of A's packed rows.
  // Words of K between two steps of the lookaheads, and in a turn of the loop over a packed panel.
  // AVX2's tiles are so small that the loop's own instructions and a prefetch cost a fifth.
  static constexpr I64 kStretch = kBytes == 32 ? 64 : 32;
  static constexpr int kAtOnce = kBytes == 32 ? 4 : 1;

  // Of one word of K.
  static SKUD_FORCED void AddProducts(const Word* a, const Word* b, V (&tile)[kRows][kVectors]) {
    Vec<Word> columns[kVectors];
    SKUD_UNROLLED
    for (int v = 0; v < kVectors; ++v) columns[v] = Load<Vec<Word>>(b + v * kCount);
    SKUD_UNROLLED
    for (int i = 0; i < kRows; ++i) {
      const auto factor = Splat<Vec<Word>>(a[i * kPitch]);
      SKUD_UNROLLED
      for (int v = 0; v < kVectors; ++v) {
        if constexpr (kPairs) {
          tile[i][v] = AddPairProducts(factor, columns[v], tile[i][v]);
        } else {
          AddProduct(factor, columns[v], tile[i][v]);
        }
      }
    }
  }

  // Where a tile's sums will go, so that it is there when they are done.
  template <typename Element>
  static SKUD_FORCED void PrefetchPlace(const Element* first, I64 rows, I64 pitch) {
    for (I64 r = 0; r < rows; ++r) {
      SKUD_UNROLLED
      for (I64 byte = 0; byte < kWidth * kSize<Element>; byte += kLineBytes)
        Prefetch(first + r * pitch, byte);
    }
  }

  // Adds the tile's products to `sums`, or if `is_first` sets them.
  static SKUD_APART void Multiply(const Word* a, const Word* b, I64 b_pitch, I64 words, M* sums,
                                  I64 pitch, bool is_first, Lookahead& next_a, Lookahead& next_b) {
    V tile[kRows][kVectors];
    SKUD_UNROLLED
    for (int i = 0; i < kRows * kVectors; ++i) tile[i / kVectors][i % kVectors] = V{};
    while (words > 0) {
      next_a.Step();
      next_b.Step();
      const Word* const stop = a + Min(words, kStretch);
      words -= kStretch;
      if constexpr (kAtOnce > 1) {
        for (; b_pitch == kWidth && stop - a >= kAtOnce; a += kAtOnce, b += kAtOnce * kWidth) {
          SKUD_UNROLLED
          for (int w = 0; w < kAtOnce; ++w) AddProducts(a + w, b + w * kWidth, tile);
        }
      }
      for (; a < stop; ++a, b += b_pitch) {
        SKUD_UNROLLED
        for (I64 byte = 0; byte < kVectors * kBytes; byte += kLineBytes)
          PrefetchNear(b, 8 * b_pitch * kSize<Word> + byte);
        AddProducts(a, b, tile);
      }
    }
    SKUD_UNROLLED
    for (int i = 0; i < kRows; ++i, sums += pitch) {
      SKUD_UNROLLED
      for (int v = 0; v < kVectors; ++v)
        Store(sums + v * kCount, is_first ? tile[i][v] : Load<V>(sums + v * kCount) + tile[i][v]);
    }
  }
};

}  // namespace skud::simd
