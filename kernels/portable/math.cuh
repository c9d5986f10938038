#pragma once

#include "kernels/portable/base.cuh"

// Arithmetic that is spelled alike for floats, for integers, which wrap, and on both kinds of
// device.

namespace skud::portable::math {

#ifdef __CUDACC__
#define SKUD_BUILTIN(name) ::name
#else
#define SKUD_BUILTIN(name) __builtin_##name
#endif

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

// For a result that will be rounded to T. The hardware's approximation is off by about |x| ulps of
// an f32, which 16 bits cannot show.
template <typename T, typename M>
SKUD_INLINE M ExpFor(M x) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(T) == 2) return __expf(x);
#endif
  return Exp(x);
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
