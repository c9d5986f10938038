#pragma once

#include <string>
#include <vector>

#include "kernels/op/op.h"
#include "kernels/op/values.h"

// The usual inputs of a check, and the elements of its outputs that the reference is asked about.

namespace skud {

// The most elements in a pattern. It is prime, so no likely mistake in an index lands on an equal
// value.
inline constexpr int64_t kPatternLength = 10007;

// The most samples of a large output.
inline constexpr int64_t kMaxSamples = 256;

// Floats that are computed with lie in ±[1, 4), times `scale`. Those that are only moved have any
// bits.
std::string RandomPattern(const Call& call, int slot, Values values, bool is_computed,
                          double scale = 1);

// Every element of a small output of that shape. Of a large one some, with its edges among them.
std::vector<Dims> SamplesWithEdges(const Call& call, const Dims& shape);

}  // namespace skud
