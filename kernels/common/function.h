#pragma once

#include <cstdint>
#include <initializer_list>

// clang-format off
// What a map computes from its reads. Each is a struct in portable/.
// X(name, inputs, the elements that it computes on)
#define SKUD_ARITHMETIC_FUNCTIONS(X)                                                          \
  X(Clamp, 3, Numbers) X(Fma, 3, Numbers) X(Addcmul, 3, Numbers) X(Addcdiv, 3, Floats)        \
  X(Neg, 1, Numbers) X(Abs, 1, Numbers) X(Reciprocal, 1, Floats) X(Square, 1, Floats)         \
  X(Sqrt, 1, Floats) X(Rsqrt, 1, Floats) X(Exp, 1, Floats) X(Log, 1, Floats)                  \
  X(Sin, 1, Floats) X(Cos, 1, Floats) X(Tanh, 1, Floats) X(Floor, 1, Floats)                  \
  X(Ceil, 1, Floats) X(Round, 1, Floats) X(Erf, 1, Floats) X(Relu, 1, Floats)                 \
  X(Gelu, 1, Floats) X(GeluTanh, 1, Floats) X(Silu, 1, Floats) X(Sigmoid, 1, Floats)          \
  X(Add, 2, Numbers) X(Sub, 2, Numbers) X(Mul, 2, Numbers) X(Div, 2, Floats)                  \
  X(Pow, 2, Floats) X(Minimum, 2, Numbers) X(Maximum, 2, Numbers) X(Eq, 2, Numbers)           \
  X(Ne, 2, Numbers) X(Gt, 2, Numbers) X(Ge, 2, Numbers) X(Lt, 2, Numbers) X(Le, 2, Numbers)   \
  X(Glu, 2, Floats) X(Reglu, 2, Floats) X(Swiglu, 2, Floats) X(Geglu, 2, Floats)              \
  X(BiasRelu, 2, Floats) X(BiasGelu, 2, Floats) X(BiasSilu, 2, Floats)

// clang-format on

namespace skud {

#define SKUD_ENUMERATOR(name, ...) k##name,
enum class Function : uint8_t {
  kCopy,
  kFill,
  kWhere,
  kCast,
  SKUD_ARITHMETIC_FUNCTIONS(SKUD_ENUMERATOR)
};
#undef SKUD_ENUMERATOR

// Whether two good math libraries may give different bits for it.
inline bool IsApproximate(Function function) {
  using enum Function;
  for (const Function each : {kExp, kLog, kSin, kCos, kTanh, kErf, kPow, kGelu, kGeluTanh, kSilu,
                              kSigmoid, kGlu, kSwiglu, kGeglu, kBiasGelu, kBiasSilu}) {
    if (function == each) return true;
  }
  return false;
}

#define SKUD_SPELLING(name, ...) #name,
inline const char* Name(Function function) {
  static constexpr const char* kNames[] = {"Copy", "Fill", "Where", "Cast",
                                           SKUD_ARITHMETIC_FUNCTIONS(SKUD_SPELLING)};
  return kNames[static_cast<int>(function)];
}

#undef SKUD_SPELLING

}  // namespace skud
