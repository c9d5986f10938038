#pragma once

#include "kernels/common/portable/base.cuh"

// All of skud's inline PTX. It stands in for CUDA's headers, which would have to be on disk at run
// time, and for accesses that the compiler would split or delay. Each piece has a twin in plain
// C++, which the host, the emulation and older GPUs run. kSm = 0 asks for the twin, so that a test
// on a GPU can compare the two.

#ifdef __CUDA_ARCH__
#define SKUD_SM (__CUDA_ARCH__ / 10)
#define SKUD_PTX(...) asm(__VA_ARGS__)
#define SKUD_ORDERED_PTX(...) asm volatile(__VA_ARGS__ : "memory")
#else
#define SKUD_SM 0
#define SKUD_PTX(...) static_cast<void>(0)
#define SKUD_ORDERED_PTX(...) static_cast<void>(0)
#endif

namespace skud::portable::ptx {

template <int kSm = SKUD_SM>
SKUD_INLINE F32 FromF16(U16 half) {
  F32 wide = 0;
  SKUD_PTX("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(half));
  if constexpr (kSm > 0) return wide;
  const U32 sign = (half & 0x8000U) << 16;
  const U32 rest = (half & 0x7FFFU) << 13;
  if (rest >= 0x0F800000) return BitCast<F32>(sign | rest | 0x7F800000);
  // The product moves the exponent's bias from 15 to 127, and normalises a subnormal.
  return BitCast<F32>(sign | BitCast<U32>(BitCast<F32>(rest) * 0x1p112F));
}

// These three round to nearest, ties to even.
template <int kSm = SKUD_SM>
SKUD_INLINE U16 ToF16(F32 value) {
  U16 half = 0;
  SKUD_PTX("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
  if constexpr (kSm > 0) return half;
  const U32 sign = BitCast<U32>(value) >> 16 & 0x8000;
  const U32 bits = BitCast<U32>(value) & 0x7FFFFFFF;
  if (bits > 0x7F800000) return 0x7FFF;
  const F32 magnitude = BitCast<F32>(bits);
  // Beside 0.5 an f32's last bit is worth 2^-24, as a subnormal f16's is, so the sum rounds it.
  if (magnitude < 0x1p-14F)
    return static_cast<U16>(sign | (BitCast<U32>(magnitude + 0.5F) - BitCast<U32>(0.5F)));
  const U32 rounded = (bits - (112U << 23) + 0xFFF + (bits >> 13 & 1)) >> 13;
  return static_cast<U16>(sign | Min(rounded, 0x7C00U));
}

template <int kSm = SKUD_SM>
SKUD_INLINE U16 ToBf16(F32 value) {
  if constexpr (kSm >= 80) {
    U16 half = 0;
    SKUD_PTX("cvt.rn.bf16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
  }
  const U32 bits = BitCast<U32>(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return 0x7FFF;
  return static_cast<U16>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

// It saturates. The formats have 3 and 2 fraction bits.
template <int kFractionBits, int kSm = SKUD_SM>
SKUD_INLINE U8 ToFp8(F32 x) {
  if constexpr (kSm >= 89) {
    U16 pair = 0;
    if constexpr (kFractionBits == 3) {
      SKUD_PTX("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));
      return static_cast<U8>(pair);
    }
    SKUD_PTX("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));
    return static_cast<U8>(pair);
  }
  constexpr U32 kBias = kFractionBits == 3 ? 7 : 15;
  constexpr U32 kLargest = kFractionBits == 3 ? 0x7E : 0x7B;
  constexpr int kDropped = 23 - kFractionBits;
  const U32 sign = BitCast<U32>(x) >> 24 & 0x80;
  const U32 bits = BitCast<U32>(x) & 0x7FFFFFFF;
  if (bits > 0x7F800000) return 0x7F;
  if (bits < (128U - kBias) << 23) {
    // Beside this, an f32's last bit is worth a subnormal's, so the sum rounds it.
    constexpr U32 kShifter = (128U - kBias + kDropped) << 23;
    return static_cast<U8>(sign |
                           (BitCast<U32>(BitCast<F32>(bits) + BitCast<F32>(kShifter)) - kShifter));
  }
  const U32 half = (1U << (kDropped - 1)) - 1 + (bits >> kDropped & 1);
  return static_cast<U8>(sign | Min((bits - ((127U - kBias) << 23) + half) >> kDropped, kLargest));
}

#ifdef SKUD_CUDA

// Spelled so, the assembler makes one instruction of it and the two roundings before it.
template <int kSm = SKUD_SM>
SKUD_INLINE U32 Pair(U16 low, U16 high) {
  U32 word = 0;
  SKUD_PTX("mov.b32 %0, {%1, %2};" : "=r"(word) : "h"(low), "h"(high));
  return kSm > 0 ? word : U32{high} << 16 | low;
}

// Two of ToFp8 at once.
template <int kFractionBits, int kSm = SKUD_SM>
SKUD_INLINE U16 ToFp8Pair(F32 low, F32 high) {
  U16 pair = 0;
  if constexpr (kSm >= 89 && kFractionBits == 3) {
    SKUD_PTX("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    return pair;
  }
  if constexpr (kSm >= 89) {
    SKUD_PTX("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
    return pair;
  }
  return static_cast<U16>(ToFp8<kFractionBits, 0>(high) << 8 | ToFp8<kFractionBits, 0>(low));
}

// NaN if either is, and +0 is larger than -0.
template <bool kLargest, int kSm = SKUD_SM>
SKUD_INLINE F32 Extreme(F32 a, F32 b) {
  if constexpr (kSm >= 80) {
    F32 extreme = 0;
    if constexpr (kLargest) {
      SKUD_PTX("max.NaN.f32 %0, %1, %2;" : "=f"(extreme) : "f"(a), "f"(b));
      return extreme;
    }
    SKUD_PTX("min.NaN.f32 %0, %1, %2;" : "=f"(extreme) : "f"(a), "f"(b));
    return extreme;
  }
  if (IsNan(a) || IsNan(b)) return BitCast<F32>(0x7FFFFFFF);
  const bool is_less = a < b || (a == b && BitCast<I32>(a) < 0);
  return is_less == kLargest ? b : a;
}

SKUD_INLINE F32 Flushed(F32 x) { return x < 0x1p-126F && x > -0x1p-126F ? x * 0 : x; }

// These three are within two ulps of their twins. The first two take subnormals for zero.
template <int kSm = SKUD_SM>
SKUD_INLINE F32 Exp2(F32 x) {
  F32 power = 0;
  SKUD_PTX("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return kSm > 0 ? power : Flushed(static_cast<F32>(SKUD_BUILTIN(exp2)(F64{x})));
}

template <int kSm = SKUD_SM>
SKUD_INLINE F32 Reciprocal(F32 x) {
  F32 inverse = 0;
  SKUD_PTX("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(x));
  return kSm > 0 ? inverse : Flushed(1 / Flushed(x));
}

template <int kSm = SKUD_SM>
SKUD_INLINE F32 Rsqrt(F32 x) {
  F32 inverse = 0;
  SKUD_PTX("rsqrt.approx.f32 %0, %1;" : "=f"(inverse) : "f"(x));
  return kSm > 0 ? inverse : static_cast<F32>(1 / SKUD_BUILTIN(sqrt)(F64{x}));
}

template <int kCount>
struct alignas(4 * kCount) Words {
  U32 at[kCount];
};

// One store of 8 or 16 bytes to global memory. Its condition is no branch, so the compiler cannot
// move the loads that feed it behind one.
template <int kCount, int kSm = SKUD_SM>
SKUD_INLINE void StoreIf(bool wanted, Words<kCount>* to, Words<kCount> words) {
  if constexpr (kSm == 0) {
    if (wanted) *to = words;
  } else {
    if constexpr (kCount == 4) {
      SKUD_ORDERED_PTX(
          "{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v4.b32 [%1], {%2, %3, %4, %5};}" :
          : "r"(U32{wanted}), "l"(to), "r"(words.at[0]), "r"(words.at[1]), "r"(words.at[2]),
            "r"(words.at[3]));
      return;
    }
    SKUD_ORDERED_PTX(
        "{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v2.b32 [%1], {%2, %3};}" : : "r"(
            U32{wanted}),
        "l"(to), "r"(words.at[0]), "r"(words.at[1]));
  }
}

// Under a dependent launch, the first waits until the kernel before has finished and its writes
// are visible, and the second lets the next one begin to load. Their twins have nothing to do,
// since without them kernels do not overlap.
template <int kSm = SKUD_SM>
SKUD_INLINE void AwaitProducer() {
  if constexpr (kSm >= 90) SKUD_ORDERED_PTX("griddepcontrol.wait;" : :);
}

template <int kSm = SKUD_SM>
SKUD_INLINE void ReleaseDependents() {
  if constexpr (kSm >= 90) SKUD_ORDERED_PTX("griddepcontrol.launch_dependents;" : :);
}

// A barrier for all the threads of a cluster of blocks, which then see each other's writes. Only
// the emulation has a twin, since older GPUs have no clusters.
SKUD_INLINE void SyncCluster() {
#if SKUD_SM >= 90
  SKUD_ORDERED_PTX("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" : :);
#elif SKUD_SM == 0
  skud_emulated_sync_cluster();
#endif
}

#endif

}  // namespace skud::portable::ptx
