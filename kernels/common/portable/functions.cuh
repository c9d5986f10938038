#pragma once

#include "kernels/common/portable/half.cuh"
#include "kernels/common/portable/math.cuh"

// What a map computes. Each takes the map's scalar and three reads, of which some may be Nothing.

namespace skud::portable {

struct Nothing {};

// a * b + c, rounded once, or wrapped.
SKUD_INLINE F32 MultiplyAdd(F32 a, F32 b, F32 c) { return math::Fma(a, b, c); }
SKUD_INLINE F64 MultiplyAdd(F64 a, F64 b, F64 c) { return math::Fma(a, b, c); }

template <typename Integer>
SKUD_INLINE Integer MultiplyAdd(Integer a, Integer b, Integer c) {
  using Unsigned = Choose<sizeof(Integer) == 4, U32, U64>;
  return static_cast<Integer>(static_cast<Unsigned>(a) * b + c);
}

struct Copy {
  template <typename T>
  static SKUD_INLINE T Apply(T /*scalar*/, T x, Nothing /*b*/, Nothing /*c*/) {
    return x;
  }
};

struct Fill {
  template <typename T>
  static SKUD_INLINE T Apply(T scalar, Nothing /*a*/, Nothing /*b*/, Nothing /*c*/) {
    return scalar;
  }
};

struct Where {
  template <typename T>
  static SKUD_INLINE T Apply(T /*scalar*/, U8 condition, T a, T b) {
    return condition != 0 ? a : b;
  }
};

struct Clamp {
  template <typename T>
  static SKUD_INLINE T Apply(Math<T> /*scalar*/, T x, T lo, T hi) {
    // A NaN x fails both comparisons, and so stays.
    if (Widen(x) < Widen(lo) || IsNan(Widen(lo))) x = lo;
    return Widen(x) > Widen(hi) || IsNan(Widen(hi)) ? hi : x;
  }
};

struct Fma {
  template <typename T>
  static SKUD_INLINE T Apply(Math<T> /*scalar*/, T a, T b, T c) {
    return Narrow<T>(MultiplyAdd(Widen(a), Widen(b), Widen(c)));
  }
};

struct Addcmul {
  template <typename T>
  static SKUD_INLINE T Apply(Math<T> value, T x, T a, T b) {
    // Adding -0 leaves any product as it is, and makes one of integers wrap.
    const Math<T> scaled = MultiplyAdd(value, Widen(a), -Math<T>{0});
    return Narrow<T>(MultiplyAdd(scaled, Widen(b), Widen(x)));
  }
};

struct Addcdiv {
  template <typename T>
  static SKUD_INLINE T Apply(Math<T> value, T x, T a, T b) {
    return Narrow<T>(Widen(x) + value * Widen(a) / Widen(b));
  }
};

}  // namespace skud::portable
