#pragma once

#include "kernels/common/cpu/elements.simd.h"
#include "kernels/common/portable/cast.cuh"

// portable/cast.cuh, a vector at a time, with the same bits.

namespace skud::simd {

// In lanes that hold every value of T, and on which C++'s own conversions work.
template <typename T, Vector V>
SKUD_FORCED auto Decoded(V stored) {
  if constexpr (kIsSame<T, Bool>) {
    return Convert<I32>(stored) != 0 ? 1 : Vec<I32, kLanes<V>>{};
  } else if constexpr (kIsSame<T, Fp8e5m2>) {
    return Widened<F16>(Convert<U16>(stored) << 8);
  } else if constexpr (kIsSame<T, Fp8e4m3>) {
    // Read as an f16, it is 256 times too small.
    const auto bits = Convert<U16>(stored);
    const auto half = (bits & 0x80) << 8 | (bits & 0x7F) << 7;
    return 256 * Widened<F16>((bits & 0x7F) == 0x7F ? 0x7FFF : half);
  } else if constexpr (kIsStruct<T>) {
    return Widened<T>(stored);
  } else if constexpr (kSize<T> < 4) {
    return Convert<I32>(stored);
  } else {
    return stored;
  }
}

// To nearest, saturating. kLargest is the code of the largest finite value.
template <int kFraction, int kBias, int kLargest, Vector V>
SKUD_FORCED Vec<U8, kLanes<V>> ToFp8(V x) {
  const Ints<V> magnitude = Lower(RoundedMagnitude<kFraction, kBias>(x), Splat<Ints<V>>(kLargest));
  const Ints<V> code = (BitCast<Ints<V>>(x) >> 24 & 0x80) | magnitude;
  return Convert<U8>(x != x ? 0x7F : code);  // NOLINT(misc-redundant-expression)
}

// Towards zero, saturating, and 0 for a NaN.
template <typename To, Vector V>
SKUD_FORCED Vec<To, kLanes<V>> Truncated(V x) {
  const V lowest = Splat<V>(static_cast<Lane<V>>(math::Lowest<To>()));
  const V highest = Splat<V>(static_cast<Lane<V>>(math::Highest<To>()));
  const V held = x == x ? Higher(x, lowest) : V{};  // NOLINT(misc-redundant-expression)
  if constexpr (kSize<To> < 4) {
    return Convert<To>(Convert<I32>(Lower(held, highest)));
  } else {
    // `highest` may have been rounded up, out of To's range.
    const auto is_past = Convert<Signed<kSize<To>>>(x >= highest) != 0;
    return is_past ? math::Highest<To>() : Convert<To>(x >= highest ? V{} : held);
  }
}

template <typename From, typename To>
struct Casting {
  template <Vector V>
  static SKUD_FORCED Stored<To, kLanes<V>> Apply(To /*scalar*/, V stored) {
    auto x = Decoded<From>(stored);
    using Exact = Lane<decltype(x)>;
    if constexpr (kIsSame<To, Bool>) {
      return Convert<U8>(x != 0) & 1;
    } else if constexpr (kIsStruct<To>) {
      Vec<F32, kLanes<V>> single = Convert<F32>(x);
      if constexpr (kSize<From> >= 4 && !kIsSame<From, F32>) {  // Or it would be rounded twice.
        SKUD_ROLLED
        for (int i = 0; i < kLanes<V>; ++i) single[i] = RoundedToOdd(portable::Exact(x[i]));
      }
      if constexpr (kIsSame<To, Fp8e4m3>) {
        return ToFp8<3, 7, 0x7E>(single);
      } else if constexpr (kIsSame<To, Fp8e5m2>) {
        return ToFp8<2, 15, 0x7B>(single);
      } else {
        return Narrowed<To>(single);
      }
    } else if constexpr (math::kIsFloat<To> || !math::kIsFloat<Exact>) {
      return Convert<To>(x);
    } else {
      return Truncated<To>(x);
    }
  }
};

}  // namespace skud::simd
