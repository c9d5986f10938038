#pragma once

#include "kernels/common/portable/functions.cuh"
#include "kernels/common/portable/math.cuh"

namespace skud::portable {

// Each of these holds every value of its element.
template <typename T>
SKUD_INLINE auto Exact(T value) {
  if constexpr (sizeof(Math<T>) == sizeof(T)) {
    return Choose<math::kIsFloat<T>, T, I64>{value};
  } else {
    return Widen(value);
  }
}

SKUD_INLINE I64 Exact(Bool value) { return value.bits != 0 ? 1 : 0; }
SKUD_INLINE F32 Exact(Fp8e5m2 value) { return Widen(F16{static_cast<U16>(value.bits << 8)}); }

SKUD_INLINE F32 Exact(Fp8e4m3 value) {
  if ((value.bits & 0x7F) == 0x7F) return Widen(F16{0x7FFF});
  // Read as an f16, it is 256 times too small.
  return 256 * Widen(F16{static_cast<U16>((value.bits & 0x80) << 8 | (value.bits & 0x7F) << 7)});
}

// Rounds to odd, so that rounding the result again, to fewer bits, is as good as rounding once.
SKUD_INLINE F32 RoundedToOdd(F32 x) { return x; }

SKUD_INLINE F32 RoundedToOdd(F64 x) {
  const auto nearest = static_cast<F32>(x);
  if (nearest == x || IsNan(x)) return nearest;
  const U32 toward_zero = BitCast<U32>(nearest) - (math::Abs(F64{nearest}) > math::Abs(x) ? 1 : 0);
  return BitCast<F32>(toward_zero | 1);
}

SKUD_INLINE F32 RoundedToOdd(I64 x) {
  const bool fits_f64 = x < (1LL << 53) && x > -(1LL << 53);
  return RoundedToOdd(static_cast<F64>(fits_f64 || (x & 0x7FF) == 0 ? x : (x & ~0x7FFLL) | 0x800));
}

// The map's scalar only names the target.
struct Cast {
  template <typename To, typename From>
  static SKUD_INLINE To Apply(To /*scalar*/, From from, Nothing /*b*/, Nothing /*c*/) {
    const auto x = Exact(from);
    using Wide = decltype(Exact(from));
    if constexpr (kIsSame<To, Bool>) {
      return {static_cast<U8>(x != 0)};
    } else if constexpr (kIsSame<To, Fp8e4m3>) {
      return {ptx::ToFp8<3>(RoundedToOdd(x))};
    } else if constexpr (kIsSame<To, Fp8e5m2>) {
      return {ptx::ToFp8<2>(RoundedToOdd(x))};
    } else if constexpr (kIsSame<To, F16> || kIsSame<To, Bf16>) {
      return Narrow<To>(RoundedToOdd(x));
    } else if constexpr (math::kIsFloat<To> || !math::kIsFloat<Wide>) {
      return static_cast<To>(x);
    } else {
      if (x >= static_cast<Wide>(math::Highest<To>())) return math::Highest<To>();
      if (x <= static_cast<Wide>(math::Lowest<To>())) return math::Lowest<To>();
      return IsNan(x) ? To{0} : static_cast<To>(x);
    }
  }
};

}  // namespace skud::portable
