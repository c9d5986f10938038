#pragma once

#include "kernels/common/portable/ptx.cuh"

// Conversions between an element and what it is computed in.

namespace skud::portable {

template <typename T>
SKUD_INLINE T Widen(T value) {
  return value;
}

SKUD_INLINE F32 Widen(Bf16 value) { return BitCast<F32>(static_cast<U32>(value.bits) << 16); }
SKUD_INLINE F32 Widen(F16 value) { return ptx::FromF16(value.bits); }

template <typename T>
using Math = decltype(Widen(T{}));

// Rounds to nearest, ties to even.
template <typename T>
SKUD_INLINE T Narrow(Math<T> value) {
  if constexpr (kIsSame<T, Bf16>) {
    return {ptx::ToBf16(value)};
  } else if constexpr (kIsSame<T, F16>) {
    return {ptx::ToF16(value)};
  } else {
    return value;
  }
}

}  // namespace skud::portable
