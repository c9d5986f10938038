#pragma once

#include "tuner/scratch.h"

namespace skud {

// How far a computed float may be from the exact result: half an ulp of its element for the one
// rounding, and this many ulps of the math precision at the largest magnitude on the way.
inline constexpr int kMathUlps = 4;

// Whether `got` is the element that the op's reference gives.
bool Agrees(Element element, const ElementBits& got, const Expected& expected);

// Holds what a run left on the plain side against the op's reference: every element of a small
// output, else sampled ones with the edges among them. It also looks at the guard bands, and at the
// gaps beside those elements. Internal, with the place, if anything is wrong.
absl::Status CheckAgainstReference(const Task& task, const Scratch& scratch, Device& device);

}  // namespace skud
