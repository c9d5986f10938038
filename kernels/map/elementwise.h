#pragma once

#include <span>

#include "kernels/common/function.h"
#include "kernels/op/op.h"

namespace skud {

// What an elementwise op makes of one or two numbers. An op that takes no integers has only `real`.
struct Formula {
  double (*real)(double a, double b) = nullptr;
  __int128_t (*integer)(__int128_t a, __int128_t b) = nullptr;
};

// An op whose reference is its formula.
struct Elementwise {
  const char* name;
  uint16_t number;
  Function function;
  Formula formula;
  const char* meaning;

  bool is_comparison() const { return function >= Function::kEq && function <= Function::kLe; }
};

std::span<const Elementwise> UnaryOps();
std::span<const Elementwise> BinaryOps();

// The shape to which the operands broadcast.
absl::StatusOr<Dims> BroadcastShape(const Call& call);

// The operand's element for the output's at `at`.
ElementBits ReadBroadcast(const Call& call, int operand, const Dims& at, const ReadElement& read);

// The tanh form.
double GeluTanh(double x);

// For an op with one output, of the shape to which its operands broadcast.
CheckFunction CheckBroadcast;
std::function<LowerFunction> LowerBroadcast(Function function);

}  // namespace skud
