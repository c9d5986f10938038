#pragma once

#include "kernels/common/cpu/functions.simd.h"
// That must come first.
#include "kernels/attention/sight.cuh"

// What the kernels for many and for few queries share. Both go through the keys a block at a time,
// and keep for each query its largest score so far, and sums that are relative to that.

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

// What scores are taken from, for the largest so far.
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
