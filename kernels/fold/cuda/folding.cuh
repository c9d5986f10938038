#pragma once

#include "kernels/common/cuda/rough.cuh"
#include "kernels/common/cuda/row.cuh"
#include "kernels/common/cuda/team.cuh"
#include "kernels/fold/folds.cuh"

// The folds of fold/folds.cuh, a batch and a warp at a time. That costs far fewer instructions
// than joining the states of chunks and of lanes in pairs.

namespace skud::device {

// Empty is Join's identity. Join may be told of states in any order, but for a scan's.
template <typename F>
concept RowFold = requires(typename F::State state) {
  { F::Empty() } -> Is<typename F::State>;
  { F::Join(state, state) } -> Is<typename F::State>;
};

// A row comes to one element.
template <typename F>
concept Reducing = RowFold<F> && F::kKind == FoldKind::kReduction && requires(typename F::State s) {
  { F::Finish(s, I64{}) } -> Is<typename F::Result>;
};

// Each element is rewritten by what its row came to, and by up to two parameters.
template <typename F>
concept Rewriting = RowFold<F> && F::kKind == FoldKind::kRewrite && F::kParameters <= 2 &&
                    requires(typename F::State state, typename F::Result x) {
                      { F::Apply(F::Prepare(state, I64{}, Widen(x)), x, x, x) } -> Is<decltype(x)>;
                    };

// Each element becomes the join of those up to it.
template <typename F>
concept Scanning = RowFold<F> && F::kKind == FoldKind::kScan;

// Each has
//
//   State OfBatch(batch)            what the chunks that exist come to
//   State OfLanes<kCount>(state)    the join over kCount neighbouring lanes, in all of them
//
// This one is for sums, to which the zeros of a missing chunk add nothing.
template <RowFold Fold>
struct Folding {
  using State = typename Fold::State;

  template <typename T, int kLanes>
  static SKUD_INLINE State OfChunk(const Vec<T, kLanes>& chunk) {
    State state = Fold::One(Widen(chunk[0]), 0);
    SKUD_UNROLL
    for (int j = 1; j < kLanes; ++j) state = Fold::Join(state, Fold::One(Widen(chunk[j]), 0));
    return state;
  }

  template <typename T, int kLanes, int kDepth, typename Index>
  static SKUD_INLINE State OfBatch(const Batch<T, kLanes, kDepth, Index>& batch) {
    State state = OfChunk(batch.chunks[0]);
    SKUD_UNROLL
    for (int k = 1; k < kDepth; ++k) state = Fold::Join(state, OfChunk(batch.chunks[k]));
    return state;
  }

  template <int kCount>
  static SKUD_INLINE State OfLanes(State state) {
    return JoinLanes<kCount>(state, [](State a, State b) { return Fold::Join(a, b); });
  }
};

// Joins term(x) of each element that exists, onto `total`.
template <typename M, typename T, int kLanes, int kDepth, typename Index>
SKUD_INLINE M JoinEach(const Batch<T, kLanes, kDepth, Index>& batch, M total, auto join,
                       auto term) {
  SKUD_UNROLL
  for (int k = 0; k < kDepth; ++k) {
    M own = term(Widen(batch.chunks[k][0]));
    SKUD_UNROLL
    for (int j = 1; j < kLanes; ++j) own = join(own, term(Widen(batch.chunks[k][j])));
    own = join(total, own);
    total = batch.places[k].exists ? own : total;
  }
  return total;
}

struct Itself {
  SKUD_INLINE auto operator()(auto x) const { return x; }
};

template <typename T, bool kLargest>
struct Folding<ExtremeFold<T, kLargest>> {
  using Fold = ExtremeFold<T, kLargest>;
  using M = Math<T>;

  SKUD_INLINE M operator()(M a, M b) const {
    if constexpr (kIsSame<M, F32>) return ptx::Extreme<kLargest>(a, b);
    return Fold::Join(a, b);
  }

  static SKUD_INLINE M OfBatch(const auto& batch) {
    return JoinEach(batch, Fold::Empty(), Folding{}, Itself{});
  }

  template <int kCount>
  static SKUD_INLINE M OfLanes(M state) {
    return JoinLanes<kCount>(state, Folding{});
  }
};

// The extreme first, and then the first place that has it.
template <typename T, bool kLargest>
struct Folding<PlaceFold<T, kLargest>> {
  using Fold = PlaceFold<T, kLargest>;
  using State = typename Fold::State;
  using Extremes = Folding<ExtremeFold<T, kLargest>>;

  template <int kLanes, int kDepth, typename Index>
  static SKUD_INLINE I64 Find(const Batch<T, kLanes, kDepth, Index>& batch, auto matches) {
    Index first = -1;
    SKUD_UNROLL
    for (int k = kDepth - 1; k >= 0; --k) {
      int lane = kLanes;
      SKUD_UNROLL
      for (int j = kLanes - 1; j >= 0; --j) lane = matches(Widen(batch.chunks[k][j])) ? j : lane;
      if ((batch.places[k].exists != 0) & (lane < kLanes)) first = batch.places[k].column + lane;
    }
    return first < 0 ? Fold::Empty().index : first;
  }

  static SKUD_INLINE State OfBatch(const auto& batch) {
    const Math<T> extreme = Extremes::OfBatch(batch);
    if (IsNan(extreme)) return {Find(batch, [](Math<T> x) { return IsNan(x); }), extreme};
    return {Find(batch, [&](Math<T> x) { return x == extreme; }), extreme};
  }

  template <int kCount>
  static SKUD_INLINE State OfLanes(State state) {
    const Math<T> extreme = Extremes::template OfLanes<kCount>(state.value);
    const bool has_it = state.value == extreme || IsNan(state.value);
    return {JoinLanes<kCount>(has_it ? state.index : Fold::Empty().index,
                              [](I64 a, I64 b) { return Min(a, b); }),
            extreme};
  }
};

// The largest first, and then one exponential each. A NaN reaches the sum, if not the largest.
template <typename Fold>
  requires RowFold<Fold> && requires(typename Fold::State state) { state.largest; }
struct Folding<Fold> {
  using State = typename Fold::State;
  using M = typename Fold::M;

  struct Larger {
    SKUD_INLINE M operator()(M a, M b) const { return math::Fmax(a, b); }
  };

  static SKUD_INLINE State OfBatch(const auto& batch) {
    const M largest = JoinEach(batch, math::Lowest<M>(), Larger{}, Itself{});
    const M shift = math::Abs(largest) == math::Highest<M>() ? 0 : largest;
    return {largest, JoinEach(batch, M{0}, Adding{},
                              [&](M x) { return math::ExpFor<typename Fold::Result>(x - shift); })};
  }

  template <int kCount>
  static SKUD_INLINE State OfLanes(State state) {
    const M largest = JoinLanes<kCount>(state.largest, Larger{});
    return {largest, JoinLanes<kCount>(state.sum * Fold::Weight(state.largest, largest), Adding{})};
  }
};

// The mean first, and then the deviations from it. A mean is taken about one of its own terms, so a
// constant row's is exact.
template <typename T>
struct Folding<LayerNormFold<T>> {
  using State = typename LayerNormFold<T>::State;
  using M = Math<T>;

  template <int kLanes, int kDepth, typename Index>
  static SKUD_INLINE State OfBatch(const Batch<T, kLanes, kDepth, Index>& batch) {
    const M pivot = Widen(batch.chunks[0][0]);  // It exists if any does.
    M count = 0;
    SKUD_UNROLL
    for (int k = 0; k < kDepth; ++k) count += batch.places[k].exists ? kLanes : 0;
    const M sum = JoinEach(batch, M{0}, Adding{}, [&](M x) { return x - pivot; });
    const M mean = pivot + math::RatioFor<T>(sum, math::Fmax(count, M{1}));
    M squares = 0;
    SKUD_UNROLL
    for (int k = 0; k < kDepth; ++k) {
      M own = 0;
      SKUD_UNROLL
      for (int j = 0; j < kLanes; ++j) {
        const M deviation = Widen(batch.chunks[k][j]) - mean;
        own = math::Fma(deviation, deviation, own);
      }
      squares += batch.places[k].exists ? own : 0;
    }
    return {count, mean, squares};
  }

  template <int kCount>
  static SKUD_INLINE State OfLanes(State state) {
    const M pivot = FromLane(state.mean, Lane() & -kCount);
    const M count = JoinLanes<kCount>(state.count, Adding{});
    const M sum = JoinLanes<kCount>(state.count * (state.mean - pivot), Adding{});
    const M mean = pivot + math::RatioFor<T>(sum, math::Fmax(count, M{1}));
    const M gap = state.mean - mean;
    return {count, mean, JoinLanes<kCount>(state.squares + state.count * gap * gap, Adding{})};
  }
};

}  // namespace skud::device
