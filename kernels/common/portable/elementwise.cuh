#pragma once

#include "kernels/common/portable/cast.cuh"

// The unary, binary and gated functions of a map. Each is computed in Math<T>, and rounded once.
// `Of` also takes the CPU's vectors, and may be less exact if it is told of a narrow Result.

namespace skud::portable {

// top / (1 + exp(x)).
template <typename Result, typename Top, typename M>
SKUD_INLINE M Gated(Top top, M x) {
  if constexpr (math::kIsRough<Result>) return top * math::Rough<Result>::Logistic(x);
  return top / (1 + math::ExpFor<Result>(x));
}

template <typename Result, typename M>
SKUD_INLINE M GeluFor(M x) {
  if constexpr (math::kIsRough<Result>) return math::Rough<Result>::Gelu(x);
  return math::Gelu(x);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SKUD_UNARY(Name, ...)                                    \
  struct Name {                                                  \
    template <typename Result = F64, typename M>                 \
    static SKUD_INLINE M Of(M x) {                               \
      return __VA_ARGS__;                                        \
    }                                                            \
    template <typename T>                                        \
    static SKUD_INLINE T Apply(Math<T>, T x, Nothing, Nothing) { \
      return Narrow<T>(Of<T>(Widen(x)));                         \
    }                                                            \
  };

#define SKUD_BINARY(Name, ...)                               \
  struct Name {                                              \
    template <typename Result = F64, typename M>             \
    static SKUD_INLINE M Of(M a, M b) {                      \
      return __VA_ARGS__;                                    \
    }                                                        \
    template <typename T>                                    \
    static SKUD_INLINE T Apply(Math<T>, T a, T b, Nothing) { \
      return Narrow<T>(Of<T>(Widen(a), Widen(b)));           \
    }                                                        \
  };

#define SKUD_COMPARISON(Name, ...)                              \
  struct Name {                                                 \
    template <typename Result = F64, typename M>                \
    static SKUD_INLINE auto Of(M a, M b) {                      \
      return __VA_ARGS__;                                       \
    }                                                           \
    template <typename T>                                       \
    static SKUD_INLINE Bool Apply(Math<T>, T a, T b, Nothing) { \
      return {Of(Widen(a), Widen(b))};                          \
    }                                                           \
  };
// NOLINTEND(bugprone-macro-parentheses)

SKUD_UNARY(Identity, x)
SKUD_UNARY(Neg, math::Negated(x))
SKUD_UNARY(Abs, math::Abs(x))
SKUD_UNARY(Reciprocal, 1 / x)
SKUD_UNARY(Square, x* x)
SKUD_UNARY(Sqrt, math::Sqrt(x))
SKUD_UNARY(Rsqrt, 1 / math::Sqrt(x))
SKUD_UNARY(Exp, math::Exp(x))
SKUD_UNARY(Log, math::Log(x))
SKUD_UNARY(Sin, math::Sin(x))
SKUD_UNARY(Cos, math::Cos(x))
SKUD_UNARY(Tanh, math::Tanh(x))
SKUD_UNARY(Floor, math::Floor(x))
SKUD_UNARY(Ceil, math::Ceil(x))
SKUD_UNARY(Round, math::Round(x))
SKUD_UNARY(Erf, math::Erf(x))
SKUD_UNARY(Relu, x < 0 ? 0 : x)
SKUD_UNARY(Gelu, GeluFor<Result>(x))
// (1 + tanh(u)) / 2 is the sigmoid of 2u, which does not cancel where u is negative.
SKUD_UNARY(GeluTanh,
           Gated<Result>(x, x*(static_cast<math::Real<M>>(-1.5957691216057307118) +
                               static_cast<math::Real<M>>(-0.071354816272600248) * x * x)))
SKUD_UNARY(Silu, Gated<Result>(x, -x))
SKUD_UNARY(Sigmoid, Gated<Result>(math::Real<M>{1}, -x))

SKUD_BINARY(Add, math::Plus(a, b))
SKUD_BINARY(Sub, math::Plus(a, math::Negated(b)))
SKUD_BINARY(Mul, math::Times(a, b))
SKUD_BINARY(Div, a / b)
SKUD_BINARY(Pow, math::Pow(a, b))
SKUD_BINARY(Minimum, math::Smaller(a, b))
SKUD_BINARY(Maximum, math::Larger(a, b))
SKUD_COMPARISON(Eq, a == b)
SKUD_COMPARISON(Ne, a != b)
SKUD_COMPARISON(Gt, a > b)
SKUD_COMPARISON(Ge, a >= b)
SKUD_COMPARISON(Lt, a < b)
SKUD_COMPARISON(Le, a <= b)

SKUD_BINARY(Glu, a* Sigmoid::Of<Result>(b))
SKUD_BINARY(Reglu, a* Relu::Of(b))
SKUD_BINARY(Swiglu, a* Silu::Of<Result>(b))
SKUD_BINARY(Geglu, a* Gelu::Of<Result>(b))

// A GEMM's epilogues, for when they are not fused.
SKUD_BINARY(BiasRelu, Relu::Of(a + b))
SKUD_BINARY(BiasGelu, GeluTanh::Of<Result>(a + b))
SKUD_BINARY(BiasSilu, Silu::Of<Result>(a + b))

#undef SKUD_UNARY
#undef SKUD_BINARY
#undef SKUD_COMPARISON

}  // namespace skud::portable
