#pragma once

#include "kernels/common/cpu/vector.simd.h"

namespace skud::simd {

// A repeat has two dims for each of its operand's, and a nest ends with one that never runs out.
constexpr int kMostDims = 17;

// Counts through a loop nest, and follows where kStreams tensors then are. The dims come innermost
// first, each as its extent and then a stride for each tensor.
template <int kStreams>
class Odometer {
 public:
  using Nest = I64[kMostDims][1 + kStreams];

  // Starts at the index-th step through the dims from `first` on.
  SKUD_FORCED Odometer(const Nest& nest, int first, I64 index) : nest_(nest), first_(first) {
    SKUD_ROLLED
    for (int d = first; index > 0; index /= nest[d++][0]) {
      at_[d] = index % nest[d][0];
      Move(d, at_[d]);
    }
  }

  SKUD_FORCED void Next() {
    int d = first_;
    for (; __builtin_expect(++at_[d] == nest_[d][0], 0); ++d) {
      at_[d] = 0;
      Move(d, 1 - nest_[d][0]);
    }
    Move(d, 1);
  }

  I64 at(int dim) const { return at_[dim]; }
  I64 position(int stream) const { return positions_[stream]; }

 private:
  SKUD_FORCED void Move(int dim, I64 steps) {
    SKUD_UNROLLED
    for (int s = 0; s < kStreams; ++s) positions_[s] += steps * nest_[dim][1 + s];
  }

  const Nest& nest_;
  int first_;
  I64 positions_[kStreams] = {};
  I64 at_[kMostDims] = {};
};

// Calls visit(row, column, count) for each run of dim 0 among steps [first, last) of a nest.
template <int kWidth, typename Visit>
SKUD_FORCED void ForEachRun(const I64 (&nest)[kMostDims][kWidth], I64 first, I64 last,
                            Visit visit) {
  const I64 length = nest[0][0];
  Odometer<kWidth - 1> row(nest, 1, first / length);
  for (I64 column = first % length; first < last; column = 0, row.Next()) {
    const I64 count = Min(length - column, last - first);
    visit(row, column, count);
    first += count;
  }
}

// Calls visit(row, which row, which part) for each of the tasks. They take a row's parts in order.
template <int kStreams, typename Visit>
SKUD_FORCED void ForEachPart(const typename Odometer<kStreams>::Nest& rows, I64 parts, I64 begin,
                             I64 end, Visit visit) {
  I64 index = begin / parts;
  I64 part = begin % parts;
  Odometer<kStreams> row(rows, 0, index);
  for (I64 task = begin; task < end; ++task) {
    visit(row, index, part);
    if (++part == parts) {
      part = 0;
      ++index;
      row.Next();
    }
  }
}

}  // namespace skud::simd
