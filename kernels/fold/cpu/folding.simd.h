#pragma once

#include "kernels/common/cpu/nest.simd.h"
#include "kernels/fold/cpu/folds.simd.h"

// What rows.simd.h, columns.simd.h and strips.simd.h share.
//
// `outer` is a nest over the rows, or over strips of them, and `inner` one over a row's `length`
// elements. The tensors of both are the output and the input. A row may be cut into `parts` of
// `part_length`. Then a first launch leaves each part's State in `partials`, and a second joins
// them and finishes.

namespace skud::simd {

enum Phase : U8 { kWholeRows, kFirstOfTwo, kSecondOfTwo };

// Joins states in pairs, then pairs of pairs and so on, so that rounding errors grow with the
// logarithm of their number. It has a level for each bit of that number, `pitch` apart.
template <typename F>
struct Cascade {
  using State = typename F::State;

  State* levels;
  I64 pitch;

  // `count` have come before.
  SKUD_FORCED void Add(I64 count, State state) const {
    State* level = levels;
    for (; (count & 1) != 0; count >>= 1, level += pitch) state = F::Join(*level, state);
    *level = state;
  }

  // Of at least one.
  SKUD_FORCED State Total(I64 count) const {
    State total = levels[__builtin_ctzll(count) * pitch];
    while ((count &= count - 1) != 0)
      total = F::Join(levels[__builtin_ctzll(count) * pitch], total);
    return total;
  }

  // Adds what has come before to some running sums, a level at a time from the lowest. The last of
  // a block is then the very total that the next block starts from, so sums of terms that are not
  // negative never fall, and a term of 0 changes nothing.
  template <int kCount>
  SKUD_FORCED void AddTo(I64 count, State (&sums)[kCount]) const {
    for (; count != 0; count &= count - 1) {
      const State level = levels[__builtin_ctzll(count) * pitch];
      SKUD_UNROLLED
      for (State& sum : sums) sum = F::Join(level, sum);
    }
  }
};

// In the upper half of each run of 2 * kHalf lanes, the last of the lower half. Elsewhere, 0.
template <int kHalf>
struct EndOfLowerHalf {
  static constexpr int At(int i, int lanes) {
    return (i & kHalf) != 0 ? lanes + (i & -kHalf) - 1 : i;
  }
};

struct LastLane {
  static constexpr int At(int /*i*/, int lanes) { return lanes - 1; }
};

// Each lane plus all before it, in Sklansky's order, which has the same property as AddTo. The last
// lane is SumAcross(x).
template <int kHalf = 1, Vector V>
SKUD_FORCED V RunningSums(V x) {
  if constexpr (kHalf < kLanes<V>) {
    return RunningSums<2 * kHalf>(x + Shuffle<EndOfLowerHalf<kHalf>>(V{}, x));
  } else {
    return x;
  }
}

// Up to a vector of a fold's input, in the lanes that it computes in.
template <typename F>
SKUD_FORCED typename F::V LoadTerms(const typename F::Element* from, I64 step, I64 count) {
  using V = typename F::V;
  return Convert<Lane<V>>(Widened<typename F::Element>(LoadSome<kLanes<V>>(from, step, count)));
}

// Stores the first `count` of the results that Finish gave.
template <typename Out, typename Results>
SKUD_FORCED void StoreResults(Out* to, I64 step, Results results, I64 count) {
  if (step == 1 && count * kSize<Out> == kSize<Results>) {
    __builtin_memcpy(to, &results, sizeof(results));
    return;
  }
  SKUD_ROLLED
  for (I64 i = 0; i < count; ++i)
    __builtin_memcpy(to + i * step, reinterpret_cast<U8*>(&results) + i * kSize<Out>, sizeof(Out));
}

// Calls visit(position in the input, first, count) for blocks of at most `most` of a row's elements
// [first, last).
template <typename Arguments, typename Visit>
SKUD_FORCED void ForEachBlock(const Arguments& a, I64 first, I64 last, I64 most, Visit visit) {
  const I64 length = a.inner[0][0];
  I64 column = first;
  Odometer<2> segment(a.inner, 1, first < length ? 0 : first / length);
  if (first >= length) column %= length;
  while (first < last) {
    const I64 count = Min(Min(length - column, last - first), most);
    visit(segment.position(1) + column * a.inner[0][2], first, count);
    first += count;
    column += count;
    if (column == length && first < last) {
      column = 0;
      segment.Next();
    }
  }
}

// The launch that only joins a reduction's parts has one task a row.
SKUD_FORCED I64 PartsOfLaunch(const auto& a) {
  return a.phase == kSecondOfTwo && a.rewrites == 0 ? 1 : a.parts;
}

}  // namespace skud::simd
