#pragma once

#include "kernels/quantized/cpu/strip.simd.h"

namespace skud::simd {

// Unpacks codes as a tile takes them. Memory is what it waits for, so it prefetches: by `ahead[0]`
// blocks and `ahead[1]` groups for the first `turn` blocks, and then by the next two, which lead
// into the next strip.
template <typename Arithmetic>
struct DirectSource {
  using Strip = typename Arithmetic::Strip;

  SKUD_FORCED auto PartOf(int step, int v) const { return Arithmetic::PartOf(strip, step, v); }
  SKUD_FORCED auto ScaleOf(int v) const { return strip.ScaleOf(v); }
  SKUD_FORCED auto OffsetOf(int v) const { return strip.OffsetOf(v); }

  SKUD_FORCED void Next() {
    const I64* const distances = ahead + (turn-- > 0 ? 0 : 2);
    const I64 bytes = distances[0] * Strip::kWords * kLineBytes;
    SKUD_UNROLLED
    for (int i = 0; i < Strip::kPanels * Strip::kWords; ++i)
      Prefetch(strip.codes[i / Strip::kWords], bytes + i % Strip::kWords * kLineBytes);
    strip.PrefetchFactors(distances[1]);
    strip.Next();
  }

  Strip strip;
  const I64* ahead;
  I64 turn;
};

// Reads blocks that were unpacked for all the tiles. Each tile prefetches its share of the next
// strip's codes.
template <typename Arithmetic>
struct StagedSource {
  using Strip = typename Arithmetic::Strip;

  struct Block {
    typename Arithmetic::Part parts[Arithmetic::kSteps][Strip::kVectors];
    Vec<F32> scales[Strip::kVectors];
    Vec<F32> offsets[Strip::kVectors];
  };

  static SKUD_APART void Stage(const Strip& given, I64 blocks, I64 groups_ahead, Block* to) {
    for (Strip strip = given; blocks > 0; --blocks, ++to, strip.Next()) {
      strip.PrefetchFactors(groups_ahead);
      SKUD_ROLLED
      for (int v = 0; v < Strip::kVectors; ++v) {
        Block* __restrict const block = to;
        SKUD_UNROLLED
        for (int step = 0; step < Arithmetic::kSteps; ++step)
          block->parts[step][v] = Arithmetic::PartOf(strip, step, v);
        block->scales[v] = strip.ScaleOf(v);
        if constexpr (Strip::kHasOffsets) block->offsets[v] = strip.OffsetOf(v);
      }
    }
  }

  SKUD_FORCED auto PartOf(int step, int v) const { return block->parts[step][v]; }
  SKUD_FORCED auto ScaleOf(int v) const { return block->scales[v]; }
  SKUD_FORCED auto OffsetOf(int v) const { return block->offsets[v]; }

  SKUD_FORCED void Next() {
    SKUD_UNROLLED
    for (int p = 0; p < Strip::kPanels; ++p) Prefetch(ahead, p * panel_bytes);
    ahead += kPanelColumns;
    ++block;
  }

  const Block* block;
  const U32* ahead;
  I64 panel_bytes;
};

}  // namespace skud::simd
