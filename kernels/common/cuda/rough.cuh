#pragma once

#include "kernels/common/portable/math.cuh"
#include "kernels/common/portable/ptx.cuh"

namespace skud::portable::math {

// Approximations in f32 whose error 16 bits cannot show. They have no branch and no IEEE division.
template <typename T>
  requires(sizeof(T) == 2)
struct Rough<T> {
  static constexpr F32 kLog2e = 1.44269504F;
  // The hardware flushes what is under 2^-126, and a bf16 goes down to 2^-133. So such results are
  // worked out this many octaves higher.
  static constexpr int kOctaves = 10;
  static constexpr F32 kDown = 1.0F / (1 << kOctaves);

  // For a term of a sum, beside which a flushed one is nothing.
  static SKUD_INLINE F32 Exp(F32 x) { return ptx::Exp2(x * kLog2e); }

  static SKUD_INLINE F32 ScaledExp(F32 x, F32 scale) {
    return ptx::Exp2(Fma(x, kLog2e, kOctaves)) * (scale * kDown);
  }

  // 1 / (1 + exp(x)).
  static SKUD_INLINE F32 Logistic(F32 x) {
    return ptx::Reciprocal(kDown + ptx::Exp2(Fma(x, kLog2e, -kOctaves))) * kDown;
  }

  static SKUD_INLINE F32 Ratio(F32 a, F32 b) { return a * ptx::Reciprocal(b); }
  static SKUD_INLINE F32 Rsqrt(F32 x) { return ptx::Rsqrt(x); }

  // The normal distribution's tail past a is 2^(a P(a) - 1). `kernels/common/cpu/fit.py --rough`
  // gives P, which falls for ever, so an infinity needs no care.
  static SKUD_INLINE F32 Gelu(F32 x) {
    constexpr F32 kTail[] = {-1.15112114e+00F, -4.59046870e-01F, -5.30161597e-02F,
                             7.81140942e-03F,  -6.79607387e-04F, 1.84731780e-05F,
                             1.31591173e-06F,  -7.20677775e-08F};
    const F32 a = Abs(x);
    F32 p = kTail[7];
    SKUD_UNROLL
    for (int i = 6; i >= 0; --i) p = Fma(p, a, kTail[i]);
    const F32 tail = ptx::Exp2(Fma(p, a, -1));
    return x * (x < 0 ? tail : 1 - tail);
  }
};

}  // namespace skud::portable::math
