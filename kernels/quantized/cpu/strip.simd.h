#pragma once

#include "kernels/quantized/cpu/forms.simd.h"

namespace skud::simd {

// A block of a row of x, with zeros past its end.
using Octet = Vec<F32, 8>;
using BlockOfX = Octet[4];

// Walks a block at a time along kVectors of columns. `Offset` is void if there are none.
template <int kCodeBits, int kBlockTerms, typename ScaleElement, typename Offset, int kStripVectors>
struct Strip {
  static constexpr int kBits = kCodeBits;
  static constexpr int kBlock = kBlockTerms;
  static constexpr int kVectors = kStripVectors;
  static constexpr int kCount = kLanes<Vec<F32>>;
  static constexpr int kWidth = kVectors * kCount;
  static constexpr int kPanels = kWidth / kPanelColumns;
  static constexpr int kWords = kBlock * kBits / 32;  // Of a column's block.
  static constexpr bool kHasOffsets = !kIsSame<Offset, void>;
  using Scale = ScaleElement;
  using StoredOffset = Choose<kHasOffsets, Offset, Scale>;

  SKUD_FORCED Vec<U32> WordOf(int word, int v) const {
    return Load<Vec<U32>>(At(codes, v) + word * kPanelColumns);
  }
  SKUD_FORCED Vec<F32> ScaleOf(int v) const {
    return Widened<Scale>(Load<Stored<Scale, kCount>>(At(scales, v)));
  }
  SKUD_FORCED Vec<F32> OffsetOf(int v) const {
    return Widened<StoredOffset>(Load<Stored<StoredOffset, kCount>>(At(offsets, v)));
  }

  // Asks for the scales and the offsets that lie so many groups on.
  SKUD_FORCED void PrefetchFactors(I64 groups) const {
    SKUD_UNROLLED
    for (int p = 0; p < kPanels; ++p) {
      Prefetch(scales[p], groups * kPanelColumns * kSize<Scale>);
      if constexpr (kHasOffsets) Prefetch(offsets[p], groups * kPanelColumns * kSize<StoredOffset>);
    }
  }

  SKUD_FORCED void Next() {
    const bool is_new_group = --left_in_group == 0;
    if (is_new_group) left_in_group = group_blocks;
    SKUD_UNROLLED
    for (int p = 0; p < kPanels; ++p) {
      codes[p] += kWords * kPanelColumns;
      scales[p] += is_new_group ? kPanelColumns : 0;
      if constexpr (kHasOffsets) offsets[p] += is_new_group ? kPanelColumns : 0;
    }
  }

  template <typename T>
  static SKUD_FORCED const T* At(const T* const (&panels)[kPanels], int v) {
    return panels[v * kCount / kPanelColumns] + v * kCount % kPanelColumns;
  }

  const U32* codes[kPanels];
  const Scale* scales[kPanels];
  const StoredOffset* offsets[kPanels];
  I64 left_in_group;
  I64 group_blocks;
  I32 zero;
};

// Takes kRows rows through one block. An `Arithmetic` does that in kSteps, each of which has one
// number of each row, and one vector from `source` for each vector of columns.
template <typename Arithmetic, int kRows, int kVectors, typename Sum>
SKUD_FORCED void AddBlock(const typename Arithmetic::Row* rows, const auto& source,
                          Sum (&tile)[kRows][kVectors]) {
  // The side that has fewer is held in registers.
  constexpr bool kHoldsColumns = kVectors <= kRows;
  constexpr int kHeld = Min(kRows, kVectors);
  SKUD_UNROLLED
  for (int step = 0; step < Arithmetic::kSteps; ++step) {
    const auto read = [&](bool is_column, int i) SKUD_LAMBDA {
      return is_column ? source.PartOf(step, i) : Splat<Sum>(rows[i].terms[step]);
    };
    Sum held[kHeld];
    SKUD_UNROLLED
    for (int h = 0; h < kHeld; ++h) held[h] = read(kHoldsColumns, h);
    SKUD_UNROLLED
    for (int o = 0; o < kRows + kVectors - kHeld; ++o) {
      const Sum other = read(!kHoldsColumns, o);
      SKUD_UNROLLED
      for (int h = 0; h < kHeld; ++h) {
        if constexpr (kHoldsColumns) {
          Arithmetic::Add(held[h], other, tile[o][h]);
        } else {
          Arithmetic::Add(other, held[h], tile[h][o]);
        }
      }
    }
  }
}

}  // namespace skud::simd
