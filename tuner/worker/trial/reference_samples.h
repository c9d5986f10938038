#pragma once

#include "tuner/worker/trial/scratch.h"

namespace skud {

// Whether `got` is the element that the op's reference gives.
bool Agrees(Element element, const ElementBits& got, const Expected& expected);

// What the op's reference makes of a scratch's inputs: every element of a small output, or else
// sampled ones with the edges among them. The references must outlive it.
class ReferenceSamples {
 public:
  ReferenceSamples(const Task& task, const Scratch& scratch, Device& device);
  ReferenceSamples(const ReferenceSamples&) = delete;
  ReferenceSamples& operator=(const ReferenceSamples&) = delete;

  // Holds what a run left on one side against them. It also looks at the guard bands, and at the
  // gaps beside the samples. It gives what is wrong, or nothing.
  absl::StatusOr<std::string> FaultOn(Scratch::Side side) const;

  // The largest error of a side's computed floats, over the larger of the right value and their
  // root mean square.
  absl::StatusOr<double> ErrorOf(Scratch::Side side) const;

  double largest_magnitude() const;
  double median_magnitude(int slot) const;

  // Whether the reference allows that value for an element of an output.
  bool Allows(int slot, const Dims& at, const ElementBits& got) const;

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
  std::vector<std::vector<Number>> numbers_;  // Each operand's pattern, once it is needed.
  ReadElement read_;
  std::vector<Sample> samples_;
};

}  // namespace skud
