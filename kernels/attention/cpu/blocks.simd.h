#pragma once

#include "kernels/common/cpu/functions.simd.h"
// That must come first.
#include "kernels/attention/sight.cuh"
#include "kernels/gemm/cpu/packer.simd.h"
#include "kernels/gemm/cpu/panel_tile.simd.h"

// What the kernels for many and for few queries share. Both go through the keys a block at a time.
// A block's weights are relative to its own largest score, and its sums are then blended into those
// of the blocks before. Every sum takes its terms in order, so for one size of block the two
// kernels give the same bits.

namespace skud::simd {

using Floats = Vec<F32>;
constexpr int kFloats = kLanes<Floats>;
constexpr F32 kUnseen = -__builtin_inff();

// Of a copied row of so many features.
constexpr int PaddedFeatures(int features) { return (features + kFloats - 1) / kFloats * kFloats; }

// Copies rows of kFeatures as f32, with zeros to fill their last vectors. Whatever their own
// stride, the copies do not push each other out of the first cache. It prefetches those `ahead`
// rows later.
template <int kFeatures, typename T>
SKUD_APART void CopyFeatures(const T* from, const I64 (&strides)[4], I64 rows, I64 ahead, F32* to) {
  const I64 stride = strides[2];
  const I64 step = strides[3];
  const auto copy = [&](I64 known_step) SKUD_LAMBDA {
    for (I64 i = 0; i < rows; ++i, from += stride, to += PaddedFeatures(kFeatures)) {
      _Pragma("GCC unroll 8") for (int f = 0; f < kFeatures; f += kFloats) {
        if (f * kSize<T> % kLineBytes == 0)
          Prefetch(from + f * known_step, ahead * stride * kSize<T>);
        Store(to + f, Widened<T>(LoadSome<kFloats>(from + f * known_step, known_step,
                                                   Min(kFeatures - f, kFloats))));
      }
    }
  };
  step == 1 ? copy(1) : copy(step);
}

// What a mask adds to the scores of `some` keys. The lanes past those are unseen.
template <typename Mask>
SKUD_FORCED Floats BiasOf(const Mask* first, I64 step, I64 some) {
  const auto stored = LoadSome<kFloats>(first, step, some);
  if constexpr (kIsSame<Mask, Bool>) {
    return Convert<I32>(stored) != 0 ? Floats{} : kUnseen;
  } else {
    return some == kFloats
               ? Widened<Mask>(stored)
               : (Iota<Ints<Floats>>() < static_cast<I32>(some) ? Widened<Mask>(stored) : kUnseen);
  }
}

// A score with its bias. An unseen key's may be anything.
SKUD_FORCED Floats Biased(Floats score, Floats bias) {
  return bias == kUnseen ? bias : score + bias;
}

// What scores are taken from, for the largest of them.
SKUD_FORCED Floats BaseOf(Floats largest) { return largest == kUnseen ? Floats{} : largest; }

// exp(x) for x <= 0, and NaN for NaN. It is 0 where the result is not normal.
SKUD_FORCED Floats WeightOf(Floats x) {
  constexpr F32 kLog2E = 1.44269504F;
  constexpr F32 kBiased = kShifter<F32> + kExponentBias<F32>;
  const Floats power = Higher(Splat<Floats>(-126.75F), x * kLog2E);
  const Floats floor = power - 0.5F + kBiased;
  const Floats rest = power - (floor - kBiased);
  return MulAdd(rest, Polynomial(rest, Coefficients<F32>::kExp2), Splat<Floats>(1)) *
         BitCast<Floats>(BitCast<Bits<Floats>>(floor) << kFractionBits<F32>);
}

// The factors that bring the sums so far and a block's to one base.
struct Blend {
  SKUD_FORCED Blend(Floats so_far, Floats of_block)
      : largest(Higher(of_block, so_far)),
        older(so_far == largest ? 1 : WeightOf(so_far - largest)),
        newer(of_block == largest ? 1 : WeightOf(of_block - largest)) {}

  SKUD_FORCED Floats operator()(Floats so_far, Floats of_block) const {
    return MulAdd(of_block, newer, so_far * older);
  }

  Floats largest;
  Floats older;
  Floats newer;
};

template <typename Tile>
SKUD_FORCED void MultiplyRows(const F32* const* rows, I64 count, const F32* columns, I64 terms,
                              F32* sums) {
  typename Tile::Stretch stretch{.terms = terms, .sets = true};
  for (int p = 0; p < Tile::kPanels; ++p) stretch.panels[p] = columns + p * Tile::Form::kColumns;
  Tile::MultiplyAll(rows, typename Tile::Tiling(count), stretch, sums);
}

// Where a query's first whole block begins. If the launch `aligns`, that follows the first key that
// its mask shows, so that padding or another sequence before that key changes no bit. Negative if
// any place will do.
template <typename Mask, int kKeys>
SKUD_FORCED I64 PhaseOf(const auto& a, const Sight& sight, I64 batch, I64 head, I64 query) {
  if constexpr (!kIsSame<Mask, void>) {
    if (a.aligns == 0) return 0;
    constexpr F32 kLeastShown = -9000;  // Masks also hide keys by a large finite number.
    const I64 step = a.mask_strides[3];
    const Mask* const row = RowOf(a.mask, a.mask_strides, batch, head, query);
    for (I64 j = 0, end = sight.EndFor(query); j < end; j += kFloats) {
      const Floats bias = BiasOf(row + j * step, step, Min<I64>(end - j, kFloats));
      for (int lane = 0; Any(bias > kLeastShown); ++lane) {
        if (bias[lane] > kLeastShown) return (j + lane) % kKeys;
      }
    }
    return -1;
  }
  return 0;
}

// Calls visit(first, count, phase) for each run of [0, count) whose phases agree.
SKUD_FORCED void ForEachRun(I64 count, auto phase_of, auto visit) {
  for (I64 first = 0, end = 0; first < count; first = end) {
    I64 phase = -1;
    for (; end < count; ++end) {
      const I64 own = phase_of(end);
      if (own >= 0 && phase >= 0 && own != phase) break;
      phase = Max(phase, own);
    }
    visit(first, end - first, Max<I64>(phase, 0));
  }
}

// The first key of a block.
template <int kKeys>
SKUD_FORCED I64 StartOf(I64 block, I64 phase) {
  return Max<I64>(block * kKeys + (phase > 0 ? phase - kKeys : 0), 0);
}

// Stores a row of the output, from the sums of its values and of its weights.
template <int kFeatures, typename T>
SKUD_FORCED void StoreMean(const F32* sums, F32 total, T* out) {
  const F32 factor = 1 / total;
  SKUD_ROLLED
  for (int f = 0; f < kFeatures; f += kFloats)
    StoreSome(out + f, 1, Narrowed<T>(total == 0 ? Floats{} : Load<Floats>(sums + f) * factor),
              Min(kFeatures - f, kFloats));
}

}  // namespace skud::simd
