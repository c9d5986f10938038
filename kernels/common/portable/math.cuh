#pragma once

#include "kernels/common/portable/base.cuh"

// Arithmetic that is spelled alike for floats, for integers, which wrap, and on both kinds of
// device.

namespace skud::portable::math {

#define SKUD_WRAP(Name, name)                                      \
  SKUD_INLINE F32 Name(F32 x) { return SKUD_BUILTIN(name##f)(x); } \
  SKUD_INLINE F64 Name(F64 x) { return SKUD_BUILTIN(name)(x); }

SKUD_WRAP(Abs, fabs)
SKUD_WRAP(Sqrt, sqrt)
SKUD_WRAP(Exp, exp)
SKUD_WRAP(Log, log)
SKUD_WRAP(Sin, sin)
SKUD_WRAP(Cos, cos)
SKUD_WRAP(Tanh, tanh)
SKUD_WRAP(Erf, erf)
SKUD_WRAP(Floor, floor)
SKUD_WRAP(Ceil, ceil)
SKUD_WRAP(Round, rint)
#undef SKUD_WRAP

SKUD_INLINE F32 Fmax(F32 x, F32 y) { return SKUD_BUILTIN(fmaxf)(x, y); }
SKUD_INLINE F64 Fmax(F64 x, F64 y) { return SKUD_BUILTIN(fmax)(x, y); }
SKUD_INLINE F32 Fma(F32 a, F32 b, F32 c) { return SKUD_BUILTIN(fmaf)(a, b, c); }
SKUD_INLINE F64 Fma(F64 a, F64 b, F64 c) { return SKUD_BUILTIN(fma)(a, b, c); }
SKUD_INLINE F32 Pow(F32 x, F32 y) { return SKUD_BUILTIN(powf)(x, y); }
SKUD_INLINE F64 Pow(F64 x, F64 y) { return SKUD_BUILTIN(pow)(x, y); }

// What M's constants are: itself, or for one of the CPU's vectors, its lane.
template <typename M>
struct RealOf {
  using Type = M;
};
template <typename M>
using Real = typename RealOf<M>::Type;

template <typename M>
SKUD_INLINE M Gelu(M x) {
  return x / 2 * (1 + Erf(x * static_cast<M>(0.70710678118654752440)));
}

// Those named ...For are for a result that will be rounded to T. On a GPU, 16 bits allow the
// approximations in kernels/common/cuda/rough.cuh, which specialises this.
template <typename T>
struct Rough;

template <typename T>
constexpr bool kIsRough =
#ifdef SKUD_CUDA
    sizeof(T) == 2;
#else
    false;
#endif

template <typename T, typename M>
SKUD_INLINE M ExpFor(M x) {
  if constexpr (kIsRough<T>) return Rough<T>::Exp(x);
  return Exp(x);
}

// exp(x) * scale, for a scale of at most 1.
template <typename T, typename M>
SKUD_INLINE M ScaledExpFor(M x, M scale) {
  if constexpr (kIsRough<T>) return Rough<T>::ScaledExp(x, scale);
  return Exp(x) * scale;
}

// For a divisor of at least 1, such as a count.
template <typename T, typename M>
SKUD_INLINE M RatioFor(M a, M b) {
  if constexpr (kIsRough<T>) return Rough<T>::Ratio(a, b);
  return a / b;
}

template <typename T, typename M>
SKUD_INLINE M RsqrtFor(M x) {
  if constexpr (kIsRough<T>) return Rough<T>::Rsqrt(x);
  return 1 / Sqrt(x);
}

template <typename M>
constexpr bool kIsFloat = static_cast<M>(0.5) != 0;

// The type in which M's arithmetic wraps, if it is an integer.
template <typename M>
using Wrapping = Choose<kIsFloat<M>, M, Choose<sizeof(M) == 8, U64, U32>>;

template <typename M>
SKUD_INLINE M Plus(M a, M b) {
  return static_cast<M>(static_cast<Wrapping<M>>(a) + static_cast<Wrapping<M>>(b));
}

template <typename M>
SKUD_INLINE M Times(M a, M b) {
  return static_cast<M>(static_cast<Wrapping<M>>(a) * static_cast<Wrapping<M>>(b));
}

template <typename M>
SKUD_INLINE M Negated(M a) {
  return static_cast<M>(-static_cast<Wrapping<M>>(a));
}

template <typename Integer>
SKUD_INLINE Integer Abs(Integer a) {
  return a < 0 ? Negated(a) : a;
}

// These give NaN if either is.
template <typename M>
SKUD_INLINE M Larger(M a, M b) {
  return a < b || IsNan(b) ? b : a;
}

template <typename M>
SKUD_INLINE M Smaller(M a, M b) {
  return b < a || IsNan(b) ? b : a;
}

// Infinity, for a float.
template <typename M>
SKUD_INLINE M Highest() {
  if constexpr (kIsFloat<M>) {
    return BitCast<F32>(0x7F800000);
  } else {
    constexpr int kSignBits = static_cast<M>(-1) < static_cast<M>(1) ? 1 : 0;
    return static_cast<M>(~0ULL >> (64 - 8 * sizeof(M) + kSignBits));
  }
}

template <typename M>
SKUD_INLINE M Lowest() {
  if constexpr (kIsFloat<M>) {
    return -Highest<M>();
  } else {
    return static_cast<M>(~Highest<M>());
  }
}

}  // namespace skud::portable::math
