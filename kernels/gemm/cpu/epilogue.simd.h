#pragma once

#include "kernels/common/cpu/functions.simd.h"

namespace skud::simd {

// Finishes `count` of a GEMM's sums, which end on a whole vector. Activation is a unary function of
// portable/elementwise.cuh, or void if there is no bias either.
template <typename Activation, typename T>
SKUD_APART void FinishSums(const Math<T>* sums, I64 count, const T* bias, I64 bias_step, T* out,
                           I64 out_step) {
  using V = Vec<Math<T>>;
  constexpr int kCount = kLanes<V>;
  const auto finish = [&](I64 i, I64 some, I64 from_step, I64 to_step) SKUD_LAMBDA {
    V x = Load<V>(sums + i);
    if constexpr (!kIsSame<Activation, void>)
      x = Activation::Of(x + Widened<T>(LoadSome<kCount>(bias + i * from_step, from_step, some)));
    StoreSome(out + i * to_step, to_step, Narrowed<T>(x), some);
  };
  I64 i = 0;
  if (out_step == 1 && (bias_step == 1 || kIsSame<Activation, void>)) {
    for (; i + kCount <= count; i += kCount) finish(i, kCount, 1, 1);
  }
  for (; i < count; i += kCount) finish(i, Min<I64>(count - i, kCount), bias_step, out_step);
}

}  // namespace skud::simd
