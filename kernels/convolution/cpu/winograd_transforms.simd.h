#pragma once

#include "kernels/common/cpu/instructions.simd.h"

namespace skud::simd {

// Winograd's F(kOutputs, 3) along one dim: kOutputs results from kPoints products. They are
// Output(Filter(g) * Input(d)). The points are 0, ±kA, for four outputs also ±kB, and infinity.
template <int kOutputs>
struct Transforms {
  using V = Vec<F32>;

  static constexpr int kPoints = kOutputs + 2;
  // These lose less than the textbook's 1 and 2 do, and their powers are exact.
  static constexpr F32 kA = kOutputs == 2 ? 1 : 0.625F;
  static constexpr F32 kB = 1.5F;

  static SKUD_FORCED void Input(V (&d)[kPoints]) {
    if constexpr (kOutputs == 2) {
      const V first = d[1];
      d[0] -= d[2];
      d[3] -= first;
      d[1] = d[2] + first;
      d[2] -= first;
    } else {
      const V even_a = Add(-kB * kB, d[2], d[4]);
      const V odd_a = Add(-kB * kB, d[1], d[3]);
      const V even_b = Add(-kA * kA, d[2], d[4]);
      const V odd_b = Add(-kA * kA, d[1], d[3]);
      d[0] = Add(-kA * kA, Add(-kB * kB, d[0], d[2]), even_a);
      d[5] = Add(-kA * kA, odd_a, Add(-kB * kB, d[3], d[5]));
      d[1] = Add(kA, odd_a, even_a);
      d[2] = Add(-kA, odd_a, even_a);
      d[3] = Add(kB, odd_b, even_b);
      d[4] = Add(-kB, odd_b, even_b);
    }
  }

  // From the first three.
  static SKUD_FORCED void Filter(V (&g)[kPoints]) {
    const V taps[] = {g[0], g[1], g[2]};
    const auto at = [&](F32 point, F32 divisor) SKUD_LAMBDA {
      return Add(point, taps[1], Add(point * point, taps[2], taps[0])) / divisor;
    };
    constexpr F32 kGap = kOutputs == 2 ? 1 : kA * kA - kB * kB;
    g[1] = at(kA, 2 * kA * kA * kGap);
    g[2] = at(-kA, 2 * kA * kA * kGap);
    g[kPoints - 1] = taps[2];
    if constexpr (kOutputs == 4) {
      g[0] = taps[0] / (kA * kA * kB * kB);
      g[3] = at(kB, -2 * kB * kB * kGap);
      g[4] = at(-kB, -2 * kB * kB * kGap);
    }
  }

  // Into the first kOutputs.
  static SKUD_FORCED void Output(V (&m)[kPoints]) {
    const V even_a = m[1] + m[2];
    const V odd_a = m[1] - m[2];
    if constexpr (kOutputs == 2) {
      m[0] += even_a;
      m[1] = odd_a + m[3];
    } else {
      const V even_b = m[3] + m[4];
      const V odd_b = m[3] - m[4];
      m[0] += even_a + even_b;
      m[1] = Add(kA, odd_a, kB * odd_b);
      m[2] = Add(kA * kA, even_a, kB * kB * even_b);
      m[3] = Add(kA * kA * kA, odd_a, Add(kB * kB * kB, odd_b, m[5]));
    }
  }

  // A transform along both dims, from a square of kFrom to one of kTo. It takes read(i, j), and
  // gives write(i, j, value).
  template <int kFrom, int kTo>
  static SKUD_FORCED void Both(auto transform, auto read, auto write) {
    V middle[kTo][kFrom];
    V line[kPoints];
    SKUD_UNROLLED
    for (int j = 0; j < kFrom; ++j) {
      SKUD_UNROLLED
      for (int i = 0; i < kFrom; ++i) line[i] = read(i, j);
      transform(line);
      SKUD_UNROLLED
      for (int i = 0; i < kTo; ++i) middle[i][j] = line[i];
    }
    SKUD_UNROLLED
    for (int i = 0; i < kTo; ++i) {
      SKUD_UNROLLED
      for (int j = 0; j < kFrom; ++j) line[j] = middle[i][j];
      transform(line);
      SKUD_UNROLLED
      for (int j = 0; j < kTo; ++j) write(i, j, line[j]);
    }
  }

 private:
  static SKUD_FORCED V Add(F32 factor, V x, V to) { return MulAdd(Splat<V>(factor), x, to); }
};

}  // namespace skud::simd
