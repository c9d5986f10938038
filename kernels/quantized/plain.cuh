#pragma once

#include "kernels/chain/then.cuh"
#include "kernels/common/portable/plain.cuh"
#include "kernels/quantized/operands.cuh"

namespace skud::portable {

SKUD_INLINE F32 ScaleOfTerms(const auto* x, I64 step, I64 terms) {
  U32 largest = 0;
  bool are_bytes = true;
  for (I64 k = 0; k < terms; ++k) {
    const F32 term = Widen(x[k * step]);
    largest = Max(largest, BitCast<U32>(term) & 0x7FFFFFFF);
    are_bytes = are_bytes && term == Whole(term) && term >= -128 && term <= 127;
  }
  return ScaleOfBlock(largest, are_bytes);
}

// A unit is one element of the output.
template <int kBits, bool kHasOffsets, bool kRounds, typename Then>
SKUD_INLINE void MultiplyPlainly(const auto& a, I64 element) {
  const I64 column = element % a.n;
  const auto* x = RowOfX(a, element / a.n);
  LongSum sum;
  for (I64 g = 0; g < a.groups; ++g) {
    const F32 scale = Widen(a.scales[column * a.scale_strides[0] + g * a.scale_strides[1]]);
    const F32 offset =
        kHasOffsets ? Widen(a.offsets[column * a.offset_strides[0] + g * a.offset_strides[1]]) : 0;
    F32 step = 1;
    for (I64 k = 0; k < a.group; ++k, x += a.x_step) {
      if (kRounds && k % 32 == 0) step = ScaleOfTerms(x, a.x_step, Min<I64>(a.group - k, 32));
      const F32 term = kRounds ? Whole(Widen(*x) * (1 / step)) * step : Widen(*x);
      const F32 code = static_cast<F32>(CodeAt<kBits>(a, a.codes, column, g * a.group + k)) -
                       static_cast<F32>(a.zero);
      sum.Add(term * (scale * code + offset));
    }
  }
  a.out[element] =
      ThenOperands<Then>(a.then_data, a.then_numbers).Finish(sum.Total(), element / a.n, column);
}

}  // namespace skud::portable
