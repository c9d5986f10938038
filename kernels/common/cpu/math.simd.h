#pragma once

#include "kernels/common/cpu/coefficients.simd.h"
#include "kernels/common/cpu/instructions.simd.h"
#include "kernels/common/portable/math.cuh"

// portable/math.cuh for vectors, so that portable/elementwise.cuh serves them too. It must be
// included before that. A lane's result never depends on its neighbours.

namespace skud::simd {

// The first kTerms coefficients, by Horner's rule.
template <Vector V, int kTerms>
SKUD_FORCED V Polynomial(V x, const Lane<V> (&coefficients)[kTerms]) {
  V sum = Splat<V>(coefficients[kTerms - 1]);
  SKUD_UNROLLED
  for (int i = kTerms - 2; i >= 0; --i) sum = MulAdd(sum, x, Splat<V>(coefficients[i]));
  return sum;
}

template <Vector V>
SKUD_FORCED V Constant(F64 value) {
  return Splat<V>(static_cast<Lane<V>>(value));
}

template <Vector V>
SKUD_FORCED Bits<V> SignOf(V x) {
  return BitCast<Bits<V>>(x) & BitCast<Bits<V>>(-V{});
}

// Changes the sign where that of `sign` is set.
template <Vector V>
SKUD_FORCED V Flipped(V x, Bits<V> sign) {
  return BitCast<V>(BitCast<Bits<V>>(x) ^ sign);
}

// x less n times the sum of the parts.
template <Vector V, int kParts>
SKUD_FORCED V Reduced(V x, V n, const Lane<V> (&parts)[kParts]) {
  SKUD_UNROLLED
  for (int i = 0; i < kParts; ++i) x = MulAdd(n, Splat<V>(-parts[i]), x);
  return x;
}

// exp(x) is 2^n (1 + r (1 + r p)).
template <Vector V>
struct Exponential {
  SKUD_FORCED explicit Exponential(V x) {
    using Real = Lane<V>;
    n = MulAdd(x, Constant<V>(1.4426950408889634), Splat<V>(kShifter<Real>)) - kShifter<Real>;
    r = Reduced(x, n, Coefficients<Real>::kLn2);
    p = Polynomial(r, Coefficients<Real>::kExp);
  }

  V n;
  V r;
  V p;
};

// 2^x, for f32.
template <Vector V>
SKUD_FORCED V Exp2(V x) {
  V r;
  if constexpr (kHasAvx512) {
    r = Fraction(x);
  } else {
    const V held = Lower(Constant<V>(200), Higher(Constant<V>(-200), x));
    x = held - 0.5F + kShifter<F32> - kShifter<F32>;
    r = held - x;
  }
  return Scale(MulAdd(r, Polynomial(r, Coefficients<F32>::kExp2), Constant<V>(1)), x);
}

// The sine, or with kQuarterTurns of 1 the cosine. Only an argument so large that reducing it
// would lose bits goes to the C library.
template <int kQuarterTurns, Vector V>
SKUD_FORCED V Sine(V x, V magnitude) {
  using Real = Lane<V>;
  using C = Coefficients<Real>;
  const V shifted = MulAdd(magnitude, Constant<V>(0.6366197723675814), Splat<V>(kShifter<Real>));
  const V n = shifted - kShifter<Real>;
  const V r = kHasFma ? Reduced(magnitude, n, C::kHalfPi) : Reduced(magnitude, n, C::kShortHalfPi);
  const V square = r * r;
  const V sine = MulAdd(r * square, Polynomial(square, C::kSin), r);
  const V cosine = MulAdd(square, Polynomial(square, C::kCos), Constant<V>(1));
  const Bits<V> quarter = BitCast<Bits<V>>(shifted) + kQuarterTurns;
  V out = Flipped((quarter & 1) != 0 ? cosine : sine, (quarter & 2) << (8 * kSize<Real> - 2));
  if constexpr (kQuarterTurns == 0) out = Flipped(out, SignOf(x));

  constexpr Real kFar = kSize<Real> == 4 ? (kHasFma ? 0x1p18 : 0x1p13) : 0x1p20;
  if (__builtin_expect(Any(magnitude > kFar), 0)) {
    SKUD_ROLLED
    for (int i = 0; i < kLanes<V>; ++i) {
      if (magnitude[i] > kFar) out[i] = kQuarterTurns == 0 ? math::Sin(x[i]) : math::Cos(x[i]);
    }
  }
  return out;
}

}  // namespace skud::simd

namespace skud::portable::math {

using simd::Vector;

template <Vector V>
struct RealOf<V> {
  using Type = simd::Lane<V>;
};

template <Vector V>
SKUD_FORCED V Plus(V a, V b) {
  return a + b;
}

template <Vector V>
SKUD_FORCED V Times(V a, V b) {
  return a * b;
}

template <Vector V>
SKUD_FORCED V Negated(V a) {
  return -a;
}

template <Vector V>
SKUD_FORCED V Abs(V x) {
  if constexpr (kIsFloat<Real<V>>) {
    return BitCast<V>(BitCast<simd::Bits<V>>(x) & ~BitCast<simd::Bits<V>>(-V{}));
  } else {
    return x < 0 ? -x : x;
  }
}

// NOLINTBEGIN(misc-redundant-expression): b != b asks whether b is NaN.
template <Vector V>
SKUD_FORCED V Larger(V a, V b) {
  return b != b ? b : simd::Higher(b, a);
}

template <Vector V>
SKUD_FORCED V Smaller(V a, V b) {
  return b != b ? b : simd::Lower(b, a);
}
// NOLINTEND(misc-redundant-expression)

template <Vector V>
SKUD_FORCED V Sqrt(V x) {
  return simd::SquareRoot(x);
}

template <Vector V>
SKUD_FORCED V Round(V x) {
  constexpr auto kWhole = static_cast<Real<V>>(1ULL << simd::kFractionBits<Real<V>>);
  const V magnitude = Abs(x);
  return magnitude < kWhole ? simd::Flipped(magnitude + kWhole - kWhole, simd::SignOf(x)) : x;
}

template <Vector V>
SKUD_FORCED V Floor(V x) {
  const V nearest = Round(x);
  return nearest > x ? nearest - 1 : nearest;
}

template <Vector V>
SKUD_FORCED V Ceil(V x) {
  return -Floor(-x);
}

template <Vector V>
SKUD_FORCED V Exp(V x) {
  using simd::MulAdd;
  const V bound = simd::Constant<V>(sizeof(Real<V>) == 4 ? 128 : 800);  // Past 0 and infinity.
  const V one = simd::Constant<V>(1);
  const simd::Exponential<V> e(simd::Lower(bound, simd::Higher(-bound, x)));
  return simd::Scale(MulAdd(MulAdd(e.p, e.r, one), e.r, one), e.n);
}

// For a 16-bit result it may be off by |x| ulps of an f32, as on a GPU.
template <typename T, Vector V>
SKUD_FORCED V ExpFor(V x) {
  if constexpr (sizeof(T) == 2) {
    return simd::Exp2(x * 1.44269504F);
  } else {
    return Exp(x);
  }
}

template <Vector V>
SKUD_FORCED V Tanh(V x) {
  using simd::MulAdd;
  const V one = simd::Constant<V>(1);
  const simd::Exponential<V> e(2 * simd::Lower(simd::Constant<V>(20), Abs(x)));
  const V power = simd::Scale(one, e.n);
  const V less_one = MulAdd(power, MulAdd(e.p, e.r * e.r, e.r), power - 1);
  return simd::Flipped(less_one / (less_one + 2), simd::SignOf(x));
}

template <Vector V>
SKUD_FORCED V Log(V x) {
  using simd::MulAdd;
  using R = Real<V>;
  using Bits = simd::Bits<V>;
  using C = simd::Coefficients<R>;
  constexpr int kFraction = simd::kFractionBits<R>;
  constexpr R kShifter = simd::kShifter<R>;
  // x is 2^n (1 + f), where 1 + f lies between the roots of a half and of two.
  const auto is_tiny = x < static_cast<R>(0x1p-100);
  const auto root = BitCast<Bits>(simd::Constant<V>(0.7071067811865476));
  const auto one = BitCast<Bits>(simd::Constant<V>(1));
  const Bits moved = BitCast<Bits>(is_tiny ? x * static_cast<R>(0x1p64) : x) + (one - root);
  const V biased = BitCast<V>((moved >> kFraction) + BitCast<Bits>(simd::Splat<V>(kShifter)));
  const V exponent = biased - (kShifter + simd::kExponentBias<R>);
  const V n = is_tiny ? exponent - 64 : exponent;
  const V f = BitCast<V>((moved & (~Bits{} >> (8 * sizeof(R) - kFraction))) + root) - 1;
  const V s = f / (2 + f);
  const V rest = MulAdd(s * s, simd::Polynomial(s * s, C::kLog), -f);
  const V small = MulAdd(s, rest, n * C::kLn2[1]) + f;
  const V finite = MulAdd(n, simd::Splat<V>(C::kLn2[0]), small);
  const V infinity = simd::Splat<V>(Highest<R>());
  const V not_positive = x == 0 ? -infinity : simd::Constant<V>(__builtin_nan(""));
  return x > 0 ? (x < infinity ? finite : x) : not_positive;
}

template <Vector V>
SKUD_FORCED V Erf(V x) {
  using C = simd::Coefficients<Real<V>>;
  const V a = simd::Lower(simd::Constant<V>(sizeof(Real<V>) == 4 ? 4 : 6), Abs(x));
  const V small = simd::MulAdd(a, simd::Polynomial(a * a, C::kSmallErf), a);
  const V large = 1 - Exp(simd::Polynomial(a - 1, C::kLargeErf));
  return simd::Flipped(a < 1 ? small : large, simd::SignOf(x));
}

template <Vector V>
SKUD_FORCED V Gelu(V x) {
  if constexpr (sizeof(Real<V>) == 4) {
    using C = simd::Coefficients<F32>;
    const V a = simd::Lower(simd::Constant<V>(14.5), Abs(x));  // There the tail is 0.
    const V power = simd::MulAdd(a, simd::Polynomial(a, C::kTail), simd::Constant<V>(-1));
    const V tail = simd::Exp2(power);
    return x * (x < 0 ? tail : 1 - tail);
  } else {
    return x / 2 * (1 + Erf(x * 0.70710678118654752440));
  }
}

template <Vector V>
SKUD_FORCED V Sin(V x) {
  return simd::Sine<0>(x, Abs(x));
}

template <Vector V>
SKUD_FORCED V Cos(V x) {
  return simd::Sine<1>(x, Abs(x));
}

template <int kHalf>
struct HalfOf {
  static constexpr int At(int i, int lanes) { return kHalf * lanes / 2 + i; }
};

// f32 goes by way of f64, whose logarithm has bits to spare. f64, and the cases that C defines one
// by one, go to the C library.
template <Vector V>
SKUD_FORCED V Pow(V x, V y) {
  V out = x;
  auto is_special = V{} == 0;
  if constexpr (sizeof(Real<V>) == 4) {
    const auto half = [&]<typename Half>(Half) {
      const auto wide = [](V v) {
        return simd::Convert<F64>(simd::Shuffle<Half>(v, v, simd::UpTo<simd::kLanes<V> / 2>{}));
      };
      return simd::Convert<F32>(Exp(wide(y) * Log(wide(Abs(x)))));
    };
    out = simd::Shuffle<HalfOf<0>>(half(HalfOf<0>{}), half(HalfOf<1>{}),
                                   simd::UpTo<simd::kLanes<V>>{});
    const V signed_out = Round(y / 2) * 2 == y ? out : simd::Flipped(out, simd::SignOf(x));
    out = Round(y) == y ? signed_out : (x < 0 ? simd::Constant<V>(__builtin_nan("")) : out);
    is_special = (x * 0 + y * 0 != 0) | ((x == 0) & (y == 0));
  }
  if (simd::Any(is_special)) {
    SKUD_ROLLED
    for (int i = 0; i < simd::kLanes<V>; ++i) {
      if (is_special[i] != 0) out[i] = Pow(x[i], y[i]);
    }
  }
  return out;
}

}  // namespace skud::portable::math
