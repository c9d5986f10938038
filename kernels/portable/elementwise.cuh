#pragma once

#include "kernels/portable/cast.cuh"

// The unary, binary and gated functions of a map. Each is computed in Math<T>, and rounded once.

namespace skud::portable {

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SKUD_UNARY(Name, ...)                                    \
  struct Name {                                                  \
    template <typename M>                                        \
    static SKUD_INLINE M Of(M x) {                               \
      return __VA_ARGS__;                                        \
    }                                                            \
    template <typename T>                                        \
    static SKUD_INLINE T Apply(Math<T>, T x, Nothing, Nothing) { \
      return Narrow<T>(Of(Widen(x)));                            \
    }                                                            \
  };

#define SKUD_BINARY(Name, ...)                                           \
  struct Name {                                                          \
    template <typename T>                                                \
    static SKUD_INLINE auto Apply(Math<T>, T first, T second, Nothing) { \
      const Math<T> a = Widen(first);                                    \
      const Math<T> b = Widen(second);                                   \
      return __VA_ARGS__;                                                \
    }                                                                    \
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
SKUD_UNARY(Gelu, x / 2 * (1 + math::Erf(x * static_cast<M>(0.70710678118654752440))))
// (1 + tanh(u)) / 2 is the sigmoid of 2u, which does not cancel where u is negative.
SKUD_UNARY(GeluTanh, x / (1 + math::Exp(x * (static_cast<M>(-1.5957691216057307118) +
                                             static_cast<M>(-0.071354816272600248) * x * x))))
SKUD_UNARY(Silu, x / (1 + math::Exp(-x)))
SKUD_UNARY(Sigmoid, 1 / (1 + math::Exp(-x)))

SKUD_BINARY(Add, Narrow<T>(math::Plus(a, b)))
SKUD_BINARY(Sub, Narrow<T>(math::Plus(a, math::Negated(b))))
SKUD_BINARY(Mul, Narrow<T>(math::Times(a, b)))
SKUD_BINARY(Div, Narrow<T>(a / b))
SKUD_BINARY(Pow, Narrow<T>(math::Pow(a, b)))
SKUD_BINARY(Minimum, Narrow<T>(math::Smaller(a, b)))
SKUD_BINARY(Maximum, Narrow<T>(math::Larger(a, b)))
SKUD_BINARY(Eq, Bool{a == b})
SKUD_BINARY(Ne, Bool{a != b})
SKUD_BINARY(Gt, Bool{a > b})
SKUD_BINARY(Ge, Bool{a >= b})
SKUD_BINARY(Lt, Bool{a < b})
SKUD_BINARY(Le, Bool{a <= b})

SKUD_BINARY(Glu, Narrow<T>(a* Sigmoid::Of(b)))
SKUD_BINARY(Reglu, Narrow<T>(a* Relu::Of(b)))
SKUD_BINARY(Swiglu, Narrow<T>(a* Silu::Of(b)))
SKUD_BINARY(Geglu, Narrow<T>(a* Gelu::Of(b)))

// A GEMM's epilogues, for when they are not fused.
SKUD_BINARY(BiasRelu, Narrow<T>(Relu::Of(a + b)))
SKUD_BINARY(BiasGelu, Narrow<T>(GeluTanh::Of(a + b)))
SKUD_BINARY(BiasSilu, Narrow<T>(Silu::Of(a + b)))

#undef SKUD_UNARY
#undef SKUD_BINARY

}  // namespace skud::portable
