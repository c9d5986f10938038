#pragma once

#include "tuner/worker/scratch.h"

namespace skud {

// How far a computed float may be from the exact result: half an ulp of its element for the one
// rounding, and this many ulps of the math precision at the largest magnitude on the way.
inline constexpr int kMathUlps = 4;

// Whether `got` is the element that the op's reference gives.
bool Agrees(Element element, const ElementBits& got, const Expected& expected);

// What the op's reference makes of a scratch's inputs: every element of a small output, or else
// sampled ones with the edges among them. The references must outlive it.
class ReferenceSamples {
 public:
  ReferenceSamples(const Task& task, const Scratch& scratch, Device& device);

  // Holds what a run left on one side against them. It also looks at the guard bands, and at the
  // gaps beside the samples. It gives what is wrong, or nothing.
  absl::StatusOr<std::string> FaultOn(Scratch::Side side) const;

  // The largest error of a side's computed floats, over the larger of the right value and their
  // root mean square.
  absl::StatusOr<double> ErrorOf(Scratch::Side side) const;

  double largest_magnitude() const;

 private:
  struct Sample {
    int slot;
    Dims at;
    Expected expected;
  };

  ElementBits Initial(int slot, int64_t position) const;

  const Call& call_;
  const Scratch& scratch_;
  Device& device_;
  std::vector<Sample> samples_;
};

}  // namespace skud
