#pragma once

#include "kernels/simd/source/functions.h"

namespace skud::simd {

// Finishes `count` of a GEMM's sums, which end on a whole vector. Activation is a unary function of
// portable/elementwise.cuh, or void if there is no bias either.
template <typename Activation, typename T>
SKUD_APART void FinishSums(const Math<T>* sums, I64 count, const T* bias, I64 bias_step, T* out,
                           I64 out_step) {
  using V = Vec<Math<T>>;
  constexpr int kCount = kLanes<V>;
  for (I64 i = 0; i < count; i += kCount) {
    const I64 some = Min<I64>(count - i, kCount);
    V x = Load<V>(sums + i);
    if constexpr (!kIsSame<Activation, void>)
      x = Activation::Of(x + Widened<T>(LoadSome<kCount>(bias + i * bias_step, bias_step, some)));
    StoreSome(out + i * out_step, out_step, Narrowed<T>(x), some);
  }
}

}  // namespace skud::simd
