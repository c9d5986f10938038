#pragma once

#include "kernels/ops/op.h"

namespace skud {

// The unary, binary and gated entries of the op table.
std::span<const Op> ElementwiseOps();

// The shape to which the operands broadcast.
absl::StatusOr<Dims> BroadcastShape(const Call& call);

// The operand's element for the output's at `at`.
ElementBits ReadBroadcast(const Call& call, int operand, const Dims& at, const ReadElement& read);

// The tanh form.
double GeluTanh(double x);

}  // namespace skud
