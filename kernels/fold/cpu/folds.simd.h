#pragma once

#include "kernels/common/cpu/elements.simd.h"
#include "kernels/common/cpu/math.simd.h"
#include "kernels/fold/folds.cuh"

// The folds of fold/folds.cuh, on vectors. A row is cut into blocks that the first cache holds,
// so a fold may read a block more than once. Each has:
//
//   V                       the lanes that it computes in
//   State Of(block)         what a block comes to
//   State Join(a, b)        a comes before b
//
// and by its kind Finish, or Prepare and Apply, or nothing more for a scan.
//
// A block is of one row, and then each lane of a State is the same; or it is of as many rows as
// there are lanes. It has:
//
//   count, first            how many elements of a row it has, and which is the first
//   Front()                 that element
//   Reduce<kChains>(empty, step, join)
//                           folds its vectors by step(so far, x, where x is in the block)
//   Offsets(at)             where each lane of that x is in its row's block
//   Keep(x, at)             may store x for the rewrite, if the fold has kKeeps
//   kHasOne                 only if each row is known to be of one element

namespace skud::simd::folds {

template <int kChains = 4, typename Block, typename Term>
SKUD_FORCED auto SumOver(const Block& block, Term term) {
  using V = typename Block::V;
  return block.template Reduce<kChains>(V{}, term, [](V a, V b) SKUD_LAMBDA { return a + b; });
}

template <typename T, typename M = Math<T>>
struct Folding {
  using Element = T;
  using V = Vec<M>;
  static constexpr FoldKind kKind = FoldKind::kReduction;
  static constexpr int kParameters = 0;
  static constexpr bool kKeeps = false;
};

template <typename T>
struct Sum : Folding<T, typename SumFold<T>::State> {
  using V = typename Sum::Folding::V;
  using State = V;

  static SKUD_FORCED State Of(const auto& block) {
    return SumOver(block, [](V sum, V x, I64 /*at*/) SKUD_LAMBDA { return sum + x; });
  }
  static SKUD_FORCED State Join(State a, State b) { return a + b; }
  static SKUD_FORCED auto Finish(State sum, I64 /*count*/) {
    return Narrowed<typename SumFold<T>::Result>(sum);
  }
};

template <typename T>
struct Mean : Sum<T> {
  static SKUD_FORCED auto Finish(Vec<Math<T>> sum, I64 count) {
    return Narrowed<T>(sum / static_cast<Math<T>>(count));
  }
};

template <typename T>
struct Cumsum : Sum<T> {
  static constexpr FoldKind kKind = FoldKind::kScan;
};

template <typename T, bool kLargest>
struct Extreme : Folding<T> {
  using V = Vec<Math<T>>;
  using State = V;

  static SKUD_FORCED State Of(const auto& block) {
    return block.template Reduce<4>(
        Splat<V>(ExtremeFold<T, kLargest>::Empty()),
        [](V best, V x, I64 /*at*/) SKUD_LAMBDA { return Join(best, x); },
        [](V a, V b) SKUD_LAMBDA { return Join(a, b); });
  }
  static SKUD_FORCED State Join(State a, State b) {
    return kLargest ? math::Larger(a, b) : math::Smaller(a, b);
  }
  static SKUD_FORCED auto Finish(State x, I64 /*count*/) { return Narrowed<T>(x); }
};

// The first extreme, where a NaN is more extreme than any number.
template <typename T, bool kLargest>
struct Place : Folding<T> {
  using V = Vec<Math<T>>;
  static constexpr int kLowBits = 30;
  // The index is in two parts, so that its lanes are as wide as the value's.
  struct State {
    V value;
    Ints<V> high;
    Ints<V> low;
  };

  // NOLINTBEGIN(misc-redundant-expression): x != x asks whether x is NaN.
  static SKUD_FORCED State Of(const auto& block) {
    using Index = Lane<Ints<V>>;
    const V best = Extreme<T, kLargest>::Of(block);
    const Ints<V> offset = block.template Reduce<2>(
        Splat<Ints<V>>(1 << kLowBits),
        [&](Ints<V> least, V x, I64 at) SKUD_LAMBDA {
          const Ints<V> earlier = Lower(least, block.Offsets(at));
          return x == best ? earlier : (x != x ? earlier : least);
        },
        [](Ints<V> a, Ints<V> b) SKUD_LAMBDA { return Lower(a, b); });
    return {best, Splat<Ints<V>>(static_cast<Index>(block.first >> kLowBits)),
            offset + static_cast<Index>(block.first & ((1 << kLowBits) - 1))};
  }
  static SKUD_FORCED State Join(State a, State b) {
    const auto keeps = (a.value != a.value) | (kLargest ? a.value >= b.value : a.value <= b.value);
    return {keeps ? a.value : b.value, keeps ? a.high : b.high, keeps ? a.low : b.low};
  }
  // NOLINTEND(misc-redundant-expression)

  struct Indices {
    I64 lanes[kLanes<V>];
  };
  static SKUD_FORCED Indices Finish(State state, I64 /*count*/) {
    Indices indices;
    for (int i = 0; i < kLanes<V>; ++i)
      indices.lanes[i] = (I64{state.high[i]} << kLowBits) + state.low[i];
    return indices;
  }
};

// The largest element, and the sum of exp(x - largest). Beside an infinity, the sum is of exp(x).
template <typename T>
struct Logsumexp : Folding<T> {
  using V = Vec<Math<T>>;
  struct State {
    V largest;
    V sum;
  };

  // An infinity less itself is not 0.
  static SKUD_FORCED V Weight(V x, V largest) {
    return math::Exp(x == largest ? V{} : x - largest);
  }

  static SKUD_FORCED State Of(const auto& block) {
    const V largest = block.template Reduce<4>(
        Splat<V>(math::Lowest<Math<T>>()),
        [](V best, V x, I64 /*at*/) SKUD_LAMBDA { return Higher(x, best); },
        [](V a, V b) SKUD_LAMBDA { return Higher(a, b); });
    const V shift = largest * 0 == 0 ? largest : V{};
    return {largest, SumOver<kInterleaved>(block, [&](V sum, V x, I64 at) SKUD_LAMBDA {
              V weight;
              if constexpr (requires { block.kHasOne; }) {
                weight =
                    x * 0 == 0 ? 1 : Higher(V{}, x);  // The exp of 0, of an infinity or of NaN.
              } else {
                weight = math::ExpFor<T>(x - shift);
              }
              block.Keep(weight, at);
              return sum + weight;
            })};
  }
  static SKUD_FORCED State Join(State a, State b) {
    const V largest = Higher(a.largest, b.largest);
    const V weight = Weight(Lower(a.largest, b.largest), largest);
    return {largest, a.largest < b.largest ? a.sum * weight + b.sum : a.sum + b.sum * weight};
  }
  static SKUD_FORCED auto Finish(State state, I64 /*count*/) {
    return Narrowed<T>(state.largest + math::Log(state.sum));
  }
};

template <typename T, bool kLog>
struct Softmaxing : Logsumexp<T> {
  using V = Vec<Math<T>>;
  using State = typename Logsumexp<T>::State;
  static constexpr FoldKind kKind = FoldKind::kRewrite;
  static constexpr bool kKeeps = !kLog;

  static SKUD_FORCED ShiftAndScale<V> Prepare(State state, I64 /*count*/, Math<T> /*eps*/) {
    const V sum = state.sum + state.largest * 0;  // An infinity spoils its whole row.
    if constexpr (kLog) {
      return {state.largest, math::Log(sum)};
    } else {
      return {state.largest, 1 / sum};
    }
  }
  static SKUD_FORCED V Apply(ShiftAndScale<V> row, V x, V /*weight*/, V /*bias*/) {
    if constexpr (kLog) {
      return x - row.shift - row.scale;
    } else {
      return math::ExpFor<T>(x - row.shift) * row.scale;
    }
  }
  // What turns the values that a block kept into results.
  static SKUD_FORCED V ScaleOfKept(ShiftAndScale<V> row, State block) {
    return Logsumexp<T>::Weight(block.largest, row.shift) * row.scale;
  }
};

template <typename T>
struct RmsNorm : Folding<T> {
  using V = Vec<Math<T>>;
  using State = V;
  static constexpr FoldKind kKind = FoldKind::kRewrite;
  static constexpr int kParameters = 1;

  static SKUD_FORCED State Of(const auto& block) {
    return SumOver(block, [](V sum, V x, I64 /*at*/) SKUD_LAMBDA { return MulAdd(x, x, sum); });
  }
  static SKUD_FORCED State Join(State a, State b) { return a + b; }
  static SKUD_FORCED ShiftAndScale<V> Prepare(State squares, I64 count, Math<T> eps) {
    return {V{}, 1 / math::Sqrt(squares / static_cast<Math<T>>(count) + eps)};
  }
  static SKUD_FORCED V Apply(ShiftAndScale<V> row, V x, V weight, V /*bias*/) {
    return x * row.scale * weight;
  }
};

// A block's mean is taken about its first element, so a constant row has exactly that mean. Blocks
// are joined as Chan, Golub and LeVeque do.
template <typename T>
struct LayerNorm : Folding<T> {
  using V = Vec<Math<T>>;
  struct State {
    V count;
    V mean;
    V squares;
  };
  static constexpr FoldKind kKind = FoldKind::kRewrite;
  static constexpr int kParameters = 2;

  static SKUD_FORCED State Of(const auto& block) {
    const V count = Splat<V>(static_cast<Math<T>>(block.count));
    const V pivot = block.Front();
    const V mean = pivot + SumOver(block, [&](V sum, V x, I64 /*at*/) SKUD_LAMBDA {
                             return sum + (x - pivot);
                           }) / count;
    return {count, mean, SumOver(block, [&](V sum, V x, I64 /*at*/) SKUD_LAMBDA {
              return MulAdd(x - mean, x - mean, sum);
            })};
  }
  static SKUD_FORCED State Join(State a, State b) {
    const V count = a.count + b.count;
    const V share = b.count / count;
    const V gap = b.mean - a.mean;
    return {count, a.mean + gap * share, a.squares + b.squares + gap * (a.count * share) * gap};
  }
  static SKUD_FORCED ShiftAndScale<V> Prepare(State state, I64 count, Math<T> eps) {
    return {state.mean, 1 / math::Sqrt(state.squares / static_cast<Math<T>>(count) + eps)};
  }
  static SKUD_FORCED V Apply(ShiftAndScale<V> row, V x, V weight, V bias) {
    return MulAdd((x - row.shift) * row.scale, weight, bias);
  }
};

template <typename T>
using Max = Extreme<T, true>;
template <typename T>
using Min = Extreme<T, false>;
template <typename T>
using Argmax = Place<T, true>;
template <typename T>
using Argmin = Place<T, false>;
template <typename T>
using Softmax = Softmaxing<T, false>;
template <typename T>
using LogSoftmax = Softmaxing<T, true>;

}  // namespace skud::simd::folds
