#pragma once

#include "kernels/common/cpu/memory.simd.h"
#include "kernels/common/portable/half.cuh"

// Between an element and what it is computed in, with the bits of portable/half.cuh.

namespace skud::simd {

template <typename T, Vector V>
SKUD_FORCED Vec<Math<T>, kLanes<V>> Widened(V stored) {
  using Wide = Vec<Math<T>, kLanes<V>>;
  if constexpr (kIsSame<T, Bf16>) {
    return BitCast<Wide>(AsUpperHalves(stored));
  } else if constexpr (kIsSame<T, F16> && kHasAvx2) {
    Wide wide;
    SKUD_X86_ASM("vcvtph2ps %1, %0" : "=v"(wide) : "v"(InRegister(stored)));
    return wide;
  } else if constexpr (kIsSame<T, F16>) {
    const Bits<Wide> bits = Convert<U32>(stored);
    const Bits<Wide> rest = (bits & 0x7FFF) << 13;
    const auto finite = BitCast<Bits<Wide>>(BitCast<Wide>(rest) * 0x1p112F);
    return BitCast<Wide>((bits & 0x8000) << 16 | (rest >= 0x0F800000 ? rest | 0x7F800000 : finite));
  } else {
    return stored;
  }
}

// To a narrower float, to nearest, without the sign and with no bound.
template <int kFraction, int kBias, Vector V>
SKUD_FORCED Ints<V> RoundedMagnitude(V x) {
  constexpr int kDropped = 23 - kFraction;
  // Beside this, an f32's last bit is worth a subnormal's, so the sum rounds it.
  constexpr int kBeside = (128 - kBias + kDropped) << 23;
  const Ints<V> bits = BitCast<Ints<V>>(x) & 0x7FFFFFFF;
  const Ints<V> small = BitCast<Ints<V>>(BitCast<V>(bits) + BitCast<F32>(kBeside)) - kBeside;
  const Ints<V> normal =
      (bits + ((1 << (kDropped - 1)) - 1 - ((127 - kBias) << 23)) + (bits >> kDropped & 1)) >>
      kDropped;
  return bits < (128 - kBias) << 23 ? small : normal;
}

template <Vector V>
SKUD_FORCED Vec<U16, kLanes<V>> ToBf16(V x) {
#ifdef __AVX512BF16__
  if constexpr (kSize<V> == 64) {
    // The instruction takes subnormals for zero, and keeps a NaN's payload.
    U16 odd_ones = 0;
    SKUD_X86_ASM("vfpclassps $0xA1, %1, %0" : "=k"(odd_ones) : "v"(x));
    if (__builtin_expect(odd_ones == 0, 1)) {
      Vec<U16, 16> narrow;
      SKUD_X86_ASM("vcvtneps2bf16 %1, %0" : "=v"(narrow) : "v"(x));
      return narrow;
    }
  }
#endif
  const auto bits = BitCast<Bits<V>>(x);
  const Bits<V> up = x == x ? bits + 0x7FFF : 0x7FFF0000;  // NOLINT(misc-redundant-expression)
  return UpperHalves((bits & 0x10000) != 0 ? up + 1 : up);
}

template <Vector V>
SKUD_FORCED Vec<U16, kLanes<V>> ToF16(V x) {
  using Narrow = Vec<U16, kLanes<V>>;
  const auto is_nan = x != x;  // NOLINT(misc-redundant-expression)
  if constexpr (kHasAvx2) {
    decltype(InRegister(Narrow{})) narrow;
    const V clean = is_nan ? BitCast<V>(Splat<Bits<V>>(0x7FFFFFFF)) : x;
    SKUD_X86_ASM("vcvtps2ph $0, %1, %0" : "=v"(narrow) : "v"(clean));
    return FromRegister<Narrow>(narrow);
  } else {
    const Ints<V> magnitude = Lower(RoundedMagnitude<10, 15>(x), Splat<Ints<V>>(0x7C00));
    return Convert<U16>(is_nan ? 0x7FFF : (BitCast<Ints<V>>(x) >> 16 & 0x8000) | magnitude);
  }
}

// Rounds to nearest, ties to even.
template <typename T, Vector V>
SKUD_FORCED Stored<T, kLanes<V>> Narrowed(V x) {
  if constexpr (kIsSame<T, Bf16>) {
    return ToBf16(x);
  } else if constexpr (kIsSame<T, F16>) {
    return ToF16(x);
  } else {
    return Convert<T>(x);
  }
}

}  // namespace skud::simd
