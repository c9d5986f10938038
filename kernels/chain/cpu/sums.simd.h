#pragma once

#include "kernels/chain/cpu/lanes.simd.h"
#include "kernels/common/portable/bank.cuh"

// The running totals of one of a chain's folds, in each of kCount lanes. There are kAtOnce, so that
// so many joins can be under way.

namespace skud::simd {

template <typename Fold, int kCount, int kAtOnce>
struct RunningTotals {
  using Lanes = Vec<typename Fold::Element, kCount>;

  SKUD_FORCED void Reset() {
    banked = Splat<Lanes>(Fold::Empty());
    SKUD_UNROLLED
    for (Lanes& one : recent) one = banked;
  }

  // Joins the first `some` lanes of the value to one of them.
  template <Vector V>
  SKUD_FORCED void Join(int which, V value, I64 some) {
    V& total = recent[which];
    const V joined = Fold::Join(total, value);
    if (some == kCount) {
      total = joined;
    } else {
      total = Iota<Ints<V>>() < static_cast<Lane<Ints<V>>>(some) ? joined : total;
    }
  }

  // The first becomes the last.
  SKUD_FORCED void Rotate() {
    const Lanes first = recent[0];
    SKUD_UNROLLED
    for (int c = 1; c < kAtOnce; ++c) recent[c - 1] = recent[c];
    recent[kAtOnce - 1] = first;
  }

  // Keeps a long sum from losing its small terms.
  SKUD_FORCED void BankAll() {
    if constexpr (Fold::kRounds) {
      SKUD_UNROLLED
      for (Lanes& one : recent) Bank(banked, one);
    }
  }

  SKUD_FORCED Lanes Total() const {
    Lanes total = recent[0];
    SKUD_UNROLLED
    for (int c = 1; c < kAtOnce; ++c) total = Fold::Join(total, recent[c]);
    if constexpr (Fold::kRounds) total += banked;
    return total;
  }

  Lanes recent[kAtOnce];
  Lanes banked;
};

}  // namespace skud::simd
