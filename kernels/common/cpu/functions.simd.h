#pragma once

#include "kernels/common/cpu/elements.simd.h"
#include "kernels/common/cpu/math.simd.h"
// The vector forms of its math must come first.
#include "kernels/common/portable/elementwise.cuh"

// What a map computes, a vector at a time. Each has Apply(scalar, stored inputs...), which gives
// the stored output.

namespace skud::simd {

template <typename T>
struct Choosing {
  template <Vector C, Vector V>
  static SKUD_FORCED V Apply(T /*scalar*/, C condition, V a, V b) {
    if constexpr (kLanes<C> == kLanes<V>) {
      return Convert<Lane<V>>(condition) != 0 ? a : b;
    } else {
      for (int i = 0; i < kLanes<V>; ++i) a[i] = condition[i / 2] != 0 ? a[i] : b[i];
      return a;
    }
  }
};

// The functions of three inputs, as portable/functions.cuh has them.
template <Vector V>
SKUD_FORCED V MultiplyAdd(V a, V b, V c) {
  if constexpr (math::kIsFloat<Lane<V>>) {
    return FusedMultiplyAdd(a, b, c);
  } else {
    return a * b + c;
  }
}

template <typename F, Vector V>
SKUD_FORCED V Ternary(Lane<V> value, V x, V a, V b) {
  if constexpr (kIsSame<F, Clamp>) {
    return math::Smaller(math::Larger(x, a), b);
  } else if constexpr (kIsSame<F, Fma>) {
    return MultiplyAdd(x, a, b);
  } else if constexpr (kIsSame<F, Addcmul>) {
    return MultiplyAdd(value * a, b, x);
  } else {
    return x + value * a / b;
  }
}

// One of the arithmetic functions in portable/, from elements T to elements Out.
template <typename F, typename T, typename Out>
struct Computing {
  template <Vector... V>
  static SKUD_FORCED auto Apply(Math<T> scalar, V... inputs) {
    if constexpr (sizeof...(V) == 3) {
      return Narrowed<T>(Ternary<F>(scalar, Widened<T>(inputs)...));
    } else if constexpr (kIsSame<Out, Bool>) {
      return Convert<U8>(F::Of(Widened<T>(inputs)...)) & 1;
    } else {
      return Narrowed<T>(F::template Of<T>(Widened<T>(inputs)...));
    }
  }
};

}  // namespace skud::simd
