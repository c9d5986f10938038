#pragma once

#include "kernels/portable/base.cuh"

// Conversions between an element and what it is computed in. On a GPU they are inline PTX, since
// CUDA's own headers would have to be on disk at run time.

namespace skud::portable {

template <typename T>
SKUD_INLINE T Widen(T value) {
  return value;
}

SKUD_INLINE F32 Widen(Bf16 value) { return BitCast<F32>(static_cast<U32>(value.bits) << 16); }

SKUD_INLINE F32 Widen(F16 value) {
#ifdef __CUDA_ARCH__
  F32 wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
#else
  const U32 sign = (value.bits & 0x8000U) << 16;
  const U32 rest = (value.bits & 0x7FFFU) << 13;
  if (rest >= 0x0F800000) return BitCast<F32>(sign | rest | 0x7F800000);
  // The product moves the exponent's bias from 15 to 127, and normalises a subnormal.
  return BitCast<F32>(sign | BitCast<U32>(BitCast<F32>(rest) * 0x1p112F));
#endif
}

template <typename T>
using Math = decltype(Widen(T{}));

// Rounds to nearest, ties to even.
template <typename T>
SKUD_INLINE T Narrow(Math<T> value) {
  return value;
}

template <>
SKUD_INLINE Bf16 Narrow<Bf16>(F32 value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  Bf16 narrow;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
  return narrow;
#else
  const U32 bits = BitCast<U32>(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return {0x7FFF};
  return {static_cast<U16>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16)};
#endif
}

template <>
SKUD_INLINE F16 Narrow<F16>(F32 value) {
#ifdef __CUDA_ARCH__
  F16 narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
  return narrow;
#else
  const U32 sign = BitCast<U32>(value) >> 16 & 0x8000;
  const U32 bits = BitCast<U32>(value) & 0x7FFFFFFF;
  if (bits > 0x7F800000) return {0x7FFF};
  const F32 magnitude = BitCast<F32>(bits);
  if (magnitude < 0x1p-14F) {
    // Beside 0.5 an f32's last bit is worth 2^-24, as a subnormal f16's is, so the sum rounds it.
    return {static_cast<U16>(sign | (BitCast<U32>(magnitude + 0.5F) - BitCast<U32>(0.5F)))};
  }
  const U32 rounded = (bits - (112U << 23) + 0xFFF + (bits >> 13 & 1)) >> 13;
  return {static_cast<U16>(sign | Min(rounded, 0x7C00U))};
#endif
}

}  // namespace skud::portable
