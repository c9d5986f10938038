#pragma once

#include <any>
#include <cmath>
#include <functional>
#include <optional>

#include "core/problem/number.h"
#include "core/problem/operand.h"
#include "kernels/op/range.h"

// What an op's reference reads and gives.

namespace skud {

// How far a computed float may be from the exact result: half an ulp of its element for the one
// rounding, and this many ulps of the math precision at the largest magnitude on the way.
inline constexpr int kMathUlps = 4;

// One output element, as an op's definition gives it.
struct Expected {
  ElementBits bits{};
  // For a float that is computed, not moved, these stand in for the bits: the unrounded result, and
  // the largest magnitude on the way to it, which scales the rounding error.
  std::optional<double> value;
  double magnitude = 0;
  // A reference may instead bound the stored result. `magnitude` is then the width of those bounds
  // before the last rounding.
  std::optional<Range> range;
};

// Reads an operand's elements, as they were before the op ran.
struct ReadElement {
  std::function<ElementBits(int operand, const Dims& coordinates)> bits;
  std::function<Number(int operand, int64_t position)> number;  // Quick enough for a long sum.
  mutable std::any memo;  // What a reference has worked out from these operands, to use again.

  ElementBits operator()(int operand, const Dims& coordinates) const {
    return bits(operand, coordinates);
  }
};

// An integer, cut to an element's width.
inline ElementBits Wrapped(Element element, __int128_t value) {
  return {static_cast<uint64_t>(value) & (~uint64_t{0} >> (64 - Bits(element))), 0};
}

inline double FiniteMagnitude(double value) { return std::isfinite(value) ? std::abs(value) : 0; }

}  // namespace skud
