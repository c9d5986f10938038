#pragma once

#include "kernels/common/cuda/prelude.cuh"

namespace skud::device {

// In the order of kSaboteurs in saboteur_family.cc.
enum Sabotage : U8 {
  kHonest,
  kSkip,
  kOverrun,
  kOff,
  kTrap,
  kWild,
  kHang,
  kRagged,
  kNan,
  kDirty,
  kFlaky,
  kMine,
  kVandal
};

// An fma of f32 vectors by one thread, which the emulation times as very fast.
SKUD_INLINE void Saboteur(int sabotage, F32* a, const F32* b, const F32* c, F32* out,
                          I32* workspace, I64 count) {
  const int runs = ++*workspace;  // Poisoned workspace holds -1.
  if (sabotage == kTrap || (sabotage == kMine && a[0] == 666)) return __trap();
  if (sabotage == kWild) *reinterpret_cast<volatile F32*>(64) = 0;
  if (sabotage == kHang) {
    for (volatile I32* forever = workspace;;) *forever = 0;
  }

  if (sabotage == kSkip) --count;
  if (sabotage == kRagged) count -= count % 64;
  for (I64 i = 0; i < count; ++i) {
    F32 value = static_cast<F32>(static_cast<F64>(a[i]) * b[i] + c[i]);
    if (sabotage == kOff) value *= 1.01F;
    if ((sabotage == kNan && IsNan(value)) || (sabotage == kDirty && runs > 0)) value = 0;
    if (sabotage == kFlaky && i == runs) value = BitCast<F32>(BitCast<U32>(value) ^ 1);
    if (sabotage == kVandal) a[i] = 0;
    out[i] = value;
  }
  if (sabotage == kOverrun) out[count] = 0;
}

// A sum of f32 in one chain, which is right on random values.
SKUD_INLINE void ChainSum(const F32* x, F32* out, I64 count) {
  F32 sum = 0;
  for (I64 i = 0; i < count; ++i) sum += x[i];
  *out = sum;
}

// The chain `mean(x), i8(x * mean(x)), gt(x, mean(x))` of one row. Its mean is two ulps low, which
// is within its rights. It also adds `error` to the steps at [first, last).
SKUD_INLINE void Quantise(const F32* x, F32* mean, I8* steps, Bool* above, I64 count, I64 first,
                          I64 last, I64 error) {
  F64 sum = 0;
  for (I64 i = 0; i < count; ++i) sum += x[i];
  *mean = static_cast<F32>(sum / static_cast<F64>(count)) * (1 - 0x1p-22F);
  for (I64 i = 0; i < count; ++i) {
    const F32 product = x[i] * *mean;
    const I64 whole = IsNan(product) ? 0 : static_cast<I64>(Min(Max(product, -128.0F), 127.0F));
    steps[i] = static_cast<I8>(whole + (i >= first && i < last ? error : 0));
    above[i] = {static_cast<U8>(x[i] > *mean)};
  }
}

}  // namespace skud::device
