#pragma once

#include "kernels/common/cpu/vector.simd.h"

// What the compilers do not make well from plain vector code. Each function names an x86
// instruction where there is one, and has a portable form that gives the same bits unless it says
// otherwise. Assembly is used where GCC's and Clang's builtins differ.

// NOLINTBEGIN(bugprone-branch-clone): the check takes all assembly for the same.
namespace skud::simd {

constexpr bool kHasAvx2 = kBytes >= 32;
constexpr bool kHasAvx512 = kBytes == 64;
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
constexpr bool kHasFma = true;
#else
constexpr bool kHasFma = false;
#endif

// Clang reads assembly even in a branch that is discarded.
#ifdef __x86_64__
#define SKUD_X86_ASM(...) asm(__VA_ARGS__)
#define SKUD_X86_ACCESS(...) asm volatile(__VA_ARGS__)
#else
#define SKUD_X86_ASM(...) __builtin_trap()
#define SKUD_X86_ACCESS(...) __builtin_trap()
#endif

// The instruction for f32 or for f64 lanes.
#define SKUD_FLOAT_ASM(V, name, ...)      \
  if constexpr (kSize<Lane<V>> == 4) {    \
    SKUD_X86_ASM(name "ps " __VA_ARGS__); \
  } else {                                \
    SKUD_X86_ASM(name "pd " __VA_ARGS__); \
  }

// An operand of assembly has at least 16 bytes. These go to one and back.
template <Vector V>
SKUD_FORCED auto InRegister(V v) {
  if constexpr (kSize<V> >= 16) {
    return v;
  } else {
    return Vec<U64, 2>{BitCast<Unsigned<kSize<V>>>(v), 0};
  }
}

template <Vector V>
SKUD_FORCED V FromRegister(decltype(InRegister(V{})) v) {
  if constexpr (kSize<V> >= 16) {
    return v;
  } else {
    return BitCast<V>(static_cast<Unsigned<kSize<V>>>(v[0]));
  }
}

// Each lane as by static_cast.
template <typename To, Vector V>
SKUD_FORCED Vec<To, kLanes<V>> Convert(V v) {
  using From = Lane<V>;
  using Result = Vec<To, kLanes<V>>;
  constexpr bool kResizes = static_cast<From>(0.5) == 0 && static_cast<To>(0.5) == 0;
  constexpr bool kIsSigned = static_cast<From>(-1) < From{1};
  if constexpr (kHasAvx2 && kResizes && kSize<To> != kSize<From> &&
                (kSize<To> > kSize<From> || kHasAvx512) && Max(kSize<V>, kSize<Result>) >= 16) {
    decltype(InRegister(Result{})) out;
#define SKUD_RESIZE(narrow, wide, up, down)                                  \
  if constexpr (kSize<From> == (narrow) && kSize<To> == (wide)) {            \
    if constexpr (kIsSigned) {                                               \
      SKUD_X86_ASM("vpmovsx" up " %1, %0" : "=v"(out) : "v"(InRegister(v))); \
    } else {                                                                 \
      SKUD_X86_ASM("vpmovzx" up " %1, %0" : "=v"(out) : "v"(InRegister(v))); \
    }                                                                        \
  } else if constexpr (kSize<From> == (wide) && kSize<To> == (narrow)) {     \
    SKUD_X86_ASM("vpmov" down " %1, %0" : "=v"(out) : "v"(v));               \
  }
    SKUD_RESIZE(1, 2, "bw", "wb")
    SKUD_RESIZE(1, 4, "bd", "db")
    SKUD_RESIZE(1, 8, "bq", "qb")
    SKUD_RESIZE(2, 4, "wd", "dw")
    SKUD_RESIZE(2, 8, "wq", "qw")
    SKUD_RESIZE(4, 8, "dq", "qd")
#undef SKUD_RESIZE
    return FromRegister<Result>(out);
  } else if constexpr (kResizes && kSize<From> > 2 * kSize<To>) {
    return Convert<To>(Convert<Unsigned<kSize<From> / 2>>(v));
  } else {
    return __builtin_convertvector(v, Result);
  }
}

// Clang 19 gives "%g" the wrong register.
#ifdef __clang__
constexpr bool kNamesWiderRegisters = false;
#else
constexpr bool kNamesWiderRegisters = true;
#endif

// From 16-bit lanes to the upper halves of 32-bit ones, and back.
template <Vector V>
SKUD_FORCED Vec<U32, kLanes<V>> AsUpperHalves(V v) {
  if constexpr (kSize<V> == 32 && kNamesWiderRegisters) {
    Vec<U32, kLanes<V>> out;
    SKUD_X86_ASM("vpermw %g1, %2, %0%{%3%}%{z%}" : "=v"(out) : "v"(v),
                 "v"(Iota<Vec<U32, kLanes<V>>>() << 16), "Yk"(0xAAAAAAAAU));
    return out;
  } else {
    return Convert<U32>(v) << 16;
  }
}

template <Vector V>
SKUD_FORCED Vec<U16, kLanes<V>> UpperHalves(V v) {
  if constexpr (kSize<V> == 64 && kNamesWiderRegisters) {
    Vec<U16, kLanes<V>> out;
    SKUD_X86_ASM("vpermw %1, %2, %g0" : "=v"(out) : "v"(v),
                 "v"(2 * Iota<Vec<U16, 2 * kLanes<V>>>() + 1));
    return out;
  } else if constexpr (kSize<V> == 32 && kHasAvx2) {
    using Words = Vec<U64, kLanes<V> / 2>;
    Words halves;  // Each 16 bytes has its own in its first word.
    SKUD_X86_ASM("vpshufb %2, %1, %0" : "=x"(halves) : "x"(v),
                 "x"(Splat<Words>(0x0F0E0B0A07060302)));
    return BitCast<Vec<U16, kLanes<V>>>(__builtin_shufflevector(halves, halves, 0, 2));
  } else {
    return Convert<U16>(v >> 16);
  }
}

// a * b + c, rounded once.
template <Vector V>
SKUD_FORCED V FusedMultiplyAdd(V a, V b, V c) {
  constexpr bool kIsSingle = kSize<Lane<V>> == 4;
#if __has_builtin(__builtin_elementwise_fma)
  if constexpr (kHasFma) return __builtin_elementwise_fma(a, b, c);
#elif defined(__AVX512BW__)
  constexpr int kCurrentRounding = 4;
  if constexpr (kSize<V> == 64 && kIsSingle) {
    return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, kCurrentRounding);
  } else if constexpr (kSize<V> == 64) {
    return __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, kCurrentRounding);
  }
#elif defined(__FMA__)
  if constexpr (kSize<V> == 32 && kIsSingle) {
    return __builtin_ia32_vfmaddps256(a, b, c);
  } else if constexpr (kSize<V> == 32) {
    return __builtin_ia32_vfmaddpd256(a, b, c);
  }
#endif
  SKUD_UNROLLED
  for (int i = 0; i < kLanes<V>; ++i) {
    if constexpr (kIsSingle) {
      c[i] = __builtin_fmaf(a[i], b[i], c[i]);
    } else {
      c[i] = __builtin_fma(a[i], b[i], c[i]);
    }
  }
  return c;
}

// a * b + c, rounded once where that costs nothing, and else twice.
template <Vector V>
SKUD_FORCED V MulAdd(V a, V b, V c) {
  if constexpr (kHasFma) {
    return FusedMultiplyAdd(a, b, c);
  } else {
    return a * b + c;
  }
}

// The same in place. With every register in use, a compiler that reorders these has to spill.
template <Vector V>
SKUD_FORCED void AddProduct(V a, V b, V& sum) {
  if constexpr (kHasAvx2 && kSize<Lane<V>> == 4) {
    SKUD_X86_ACCESS("vfmadd231ps %1, %2, %0" : "+v"(sum) : "v"(a), "v"(b));
  } else if constexpr (kHasAvx2) {
    SKUD_X86_ACCESS("vfmadd231pd %1, %2, %0" : "+v"(sum) : "v"(a), "v"(b));
  } else {
    sum = MulAdd(a, b, sum);
  }
}

// These give b if either is NaN.
template <Vector V>
SKUD_FORCED V Higher(V a, V b) {
  if constexpr (kHasAvx2 && static_cast<Lane<V>>(0.5) != 0) {
    V out;
    SKUD_FLOAT_ASM(V, "vmax", "%2, %1, %0" : "=v"(out) : "v"(a), "v"(b))
    return out;
  } else {
    return a > b ? a : b;
  }
}

template <Vector V>
SKUD_FORCED V Lower(V a, V b) {
  if constexpr (kHasAvx2 && static_cast<Lane<V>>(0.5) != 0) {
    V out;
    SKUD_FLOAT_ASM(V, "vmin", "%2, %1, %0" : "=v"(out) : "v"(a), "v"(b))
    return out;
  } else {
    return a < b ? a : b;
  }
}

template <Vector V>
SKUD_FORCED V SquareRoot(V x) {
  V out = x;
  if constexpr (kHasAvx2) {
    SKUD_FLOAT_ASM(V, "vsqrt", "%1, %0" : "=v"(out) : "v"(x))
  } else {
    for (int i = 0; i < kLanes<V>; ++i) out[i] = static_cast<Lane<V>>(__builtin_sqrt(x[i]));
  }
  return out;
}

template <typename Real>
constexpr int kFractionBits = kSize<Real> == 4 ? 23 : 52;
template <typename Real>
constexpr int kExponentBias = kSize<Real> == 4 ? 127 : 1023;

// Adding this rounds a small number to an integer, which is then in the sum's low bits.
template <typename Real>
constexpr Real kShifter = static_cast<Real>(3ULL << (kFractionBits<Real> - 1));

// x * 2^n, rounded once. n is whole, and at most twice the largest exponent in size.
template <Vector V>
SKUD_FORCED V Scale(V x, V n) {
  using Real = Lane<V>;
  if constexpr (kHasAvx512) {
    V out;
    SKUD_FLOAT_ASM(V, "vscalef", "%2, %1, %0" : "=v"(out) : "v"(x), "v"(n))
    return out;
  } else {
    constexpr Real kBiased = kShifter<Real> + kExponentBias<Real>;
    const V half = n * Real{0.5} + kBiased;
    const V rest = n - (half - kBiased) + kBiased;
    return x * BitCast<V>(BitCast<Bits<V>>(half) << kFractionBits<Real>) *
           BitCast<V>(BitCast<Bits<V>>(rest) << kFractionBits<Real>);
  }
}

// x less its floor, and 0 for an infinity. With it, Scale may take x itself. It needs AVX-512.
template <Vector V>
SKUD_FORCED V Fraction(V x) {
  V out;
  SKUD_FLOAT_ASM(V, "vreduce", "$9, %1, %0" : "=v"(out) : "v"(x))
  return out;
}

// Adds to each lane the products of a pair of bf16 in `a` and a pair in `b`. Subnormal operands and
// results count as zero. It needs AVX512-BF16.
template <Vector V>
SKUD_FORCED V AddPairProducts(Bits<V> a, Bits<V> b, V sums) {
  SKUD_X86_ASM("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
  return sums;
}

#undef SKUD_FLOAT_ASM

}  // namespace skud::simd
// NOLINTEND(bugprone-branch-clone)
