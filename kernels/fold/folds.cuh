#pragma once

#include "kernels/common/portable/bank.cuh"
#include "kernels/common/portable/half.cuh"
#include "kernels/common/portable/math.cuh"

// What a row is folded into. Each fold has:
//
//   State Empty()
//   State Of<kLanes>(x, low, high, first)   lanes [low, high) of x, whose lane 0 is element `first`
//   State Join(a, b)                        a comes before b
//
// where Of reads no other lane, since on the CPU they may lie past the tensor's end;
// and then, by its kind, `Finish(state, count)` for a reduction, `Prepare(state, count, eps)` and
// `Apply(row, x, weight, bias)` for a row that is rewritten, or nothing more for a scan.

namespace skud::portable {

enum class FoldKind : U8 { kReduction, kRewrite, kScan };

// What a Join loses.
enum class Rounding : U8 { kNothing, kOfASum, kOther };

// The join of many states, one after another. A plain chain of joins would lose more the longer it
// is.
template <typename Fold>
class Running {
  using State = typename Fold::State;
  static constexpr U32 kChain = 256;

 public:
  SKUD_INLINE void Add(State state) {
    recent_ = Fold::Join(recent_, state);
    if constexpr (Fold::kRounding == Rounding::kOfASum) {
      Bank(older_, recent_);
    } else if constexpr (Fold::kRounding == Rounding::kOther) {
      if (++count_ % kChain != 0) return;
      older_ = Fold::Join(older_, recent_);
      recent_ = Fold::Empty();
    }
  }

  SKUD_INLINE State Total() const {
    if constexpr (Fold::kRounding == Rounding::kOfASum) {
      return older_;
    } else {
      return count_ < kChain ? recent_ : Fold::Join(older_, recent_);
    }
  }

 private:
  State older_ = Fold::Empty();
  State recent_ = Fold::Empty();
  U32 count_ = 0;
};

// For a fold that can say what one element comes to.
template <typename Fold, typename T>
struct LaneByLane {
  template <int kLanes, typename Lanes>
  static SKUD_INLINE auto Of(const Lanes& x, int low, int high, I64 first) {
    auto state = Fold::Empty();
    SKUD_UNROLL
    for (int j = 0; j < kLanes; ++j) {
      if (j >= low && j < high) state = Fold::Join(state, Fold::One(Widen(x[j]), first + j));
    }
    return state;
  }

 private:
  LaneByLane() = default;
  friend Fold;
};

template <typename T>
struct SumFold : LaneByLane<SumFold<T>, T> {
  static constexpr FoldKind kKind = FoldKind::kReduction;
  static constexpr Rounding kRounding =
      math::kIsFloat<Math<T>> ? Rounding::kOfASum : Rounding::kNothing;
  using State = Choose<math::kIsFloat<Math<T>>, Math<T>, I64>;
  using Result = Choose<math::kIsFloat<Math<T>>, T, I64>;

  static SKUD_INLINE State Empty() { return 0; }
  static SKUD_INLINE State One(Math<T> x, I64 /*index*/) { return x; }
  static SKUD_INLINE State Join(State a, State b) { return math::Plus(a, b); }
  static SKUD_INLINE Result Finish(State sum, I64 /*count*/) { return Narrow<Result>(sum); }
};

template <typename T>
struct MeanFold : SumFold<T> {
  static SKUD_INLINE T Finish(Math<T> sum, I64 count) {
    return Narrow<T>(math::RatioFor<T>(sum, static_cast<Math<T>>(count)));
  }
};

template <typename T>
struct CumsumFold : SumFold<T> {
  static constexpr FoldKind kKind = FoldKind::kScan;
  using Result = T;
};

template <typename T, bool kLargest>
struct ExtremeFold : LaneByLane<ExtremeFold<T, kLargest>, T> {
  static constexpr FoldKind kKind = FoldKind::kReduction;
  static constexpr Rounding kRounding = Rounding::kNothing;
  using State = Math<T>;
  using Result = T;

  static SKUD_INLINE State Empty() {
    return kLargest ? math::Lowest<State>() : math::Highest<State>();
  }
  static SKUD_INLINE State One(State x, I64 /*index*/) { return x; }
  static SKUD_INLINE State Join(State a, State b) {
    return kLargest ? math::Larger(a, b) : math::Smaller(a, b);
  }
  static SKUD_INLINE T Finish(State x, I64 /*count*/) { return Narrow<T>(x); }
};

// The first extreme, where a NaN is more extreme than any number.
template <typename T, bool kLargest>
struct PlaceFold : LaneByLane<PlaceFold<T, kLargest>, T> {
  static constexpr FoldKind kKind = FoldKind::kReduction;
  static constexpr Rounding kRounding = Rounding::kNothing;
  struct State {
    I64 index;
    Math<T> value;
  };
  using Result = I64;

  static SKUD_INLINE State Empty() {
    return {math::Highest<I64>(), ExtremeFold<T, kLargest>::Empty()};
  }
  static SKUD_INLINE State One(Math<T> x, I64 index) { return {index, x}; }
  static SKUD_INLINE bool Beats(Math<T> a, Math<T> b) {
    return !IsNan(b) && !(kLargest ? a <= b : a >= b);
  }
  static SKUD_INLINE State Join(State a, State b) {
    const bool takes_b = b.index < a.index ? !Beats(a.value, b.value) : Beats(b.value, a.value);
    return {takes_b ? b.index : a.index, takes_b ? b.value : a.value};
  }
  static SKUD_INLINE I64 Finish(State state, I64 /*count*/) { return state.index; }
};

template <typename T>
using MaxFold = ExtremeFold<T, true>;
template <typename T>
using MinFold = ExtremeFold<T, false>;
template <typename T>
using ArgmaxFold = PlaceFold<T, true>;
template <typename T>
using ArgminFold = PlaceFold<T, false>;

// The largest element, and the sum of exp(x - largest).
template <typename T>
struct LogsumexpFold {
  static constexpr FoldKind kKind = FoldKind::kReduction;
  static constexpr Rounding kRounding = Rounding::kOther;
  using M = Math<T>;
  struct State {
    M largest;
    M sum;
  };
  using Result = T;

  // An infinity less itself is not 0.
  static SKUD_INLINE M Weight(M x, M largest) {
    return math::ExpFor<T>(x == largest ? M{0} : x - largest);
  }
  static SKUD_INLINE State Empty() { return {math::Lowest<M>(), 0}; }

  template <int kLanes, typename Lanes>
  static SKUD_INLINE State Of(const Lanes& x, int low, int high, I64 /*first*/) {
    State state = Empty();
    SKUD_UNROLL
    for (int j = 0; j < kLanes; ++j) {
      if (j >= low && j < high) state.largest = Max(state.largest, Widen(x[j]));
    }
    SKUD_UNROLL
    for (int j = 0; j < kLanes; ++j) {
      if (j >= low && j < high) state.sum += Weight(Widen(x[j]), state.largest);
    }
    return state;
  }

  static SKUD_INLINE State Join(State a, State b) {
    const bool rises = a.largest < b.largest;
    const M largest = rises ? b.largest : a.largest;
    const M weight = Weight(rises ? a.largest : b.largest, largest);
    return {largest, rises ? a.sum * weight + b.sum : a.sum + b.sum * weight};
  }

  static SKUD_INLINE T Finish(State state, I64 /*count*/) {
    return Narrow<T>(state.largest + math::Log(state.sum));
  }
};

// The two numbers by which a row is rewritten.
template <typename M>
struct ShiftAndScale {
  M shift;
  M scale;
};

template <typename T, bool kLog>
struct SoftmaxFoldOf : LogsumexpFold<T> {
  static constexpr FoldKind kKind = FoldKind::kRewrite;
  static constexpr int kParameters = 0;
  using M = Math<T>;

  static SKUD_INLINE ShiftAndScale<M> Prepare(typename LogsumexpFold<T>::State state, I64 /*count*/,
                                              M /*eps*/) {
    const M sum = state.sum + state.largest * 0;  // An infinity spoils its whole row.
    return {state.largest, kLog ? math::Log(sum) : math::RatioFor<T>(M{1}, sum)};
  }

  static SKUD_INLINE T Apply(ShiftAndScale<M> row, T x, T /*weight*/, T /*bias*/) {
    const M shifted = Widen(x) - row.shift;
    return Narrow<T>(kLog ? shifted - row.scale : math::ScaledExpFor<T>(shifted, row.scale));
  }
};

template <typename T>
using SoftmaxFold = SoftmaxFoldOf<T, false>;
template <typename T>
using LogSoftmaxFold = SoftmaxFoldOf<T, true>;

template <typename T>
struct RmsNormFold : LaneByLane<RmsNormFold<T>, T> {
  static constexpr FoldKind kKind = FoldKind::kRewrite;
  static constexpr Rounding kRounding = Rounding::kOfASum;
  static constexpr int kParameters = 1;
  using State = Math<T>;
  using Result = T;

  static SKUD_INLINE State Empty() { return 0; }
  static SKUD_INLINE State One(State x, I64 /*index*/) { return x * x; }
  static SKUD_INLINE State Join(State a, State b) { return a + b; }
  static SKUD_INLINE ShiftAndScale<State> Prepare(State squares, I64 count, State eps) {
    return {0, math::RsqrtFor<T>(math::RatioFor<T>(squares, static_cast<State>(count)) + eps)};
  }
  static SKUD_INLINE T Apply(ShiftAndScale<State> row, T x, T weight, T /*bias*/) {
    return Narrow<T>(Widen(x) * row.scale * Widen(weight));
  }
};

// Joins means and squared deviations as Chan, Golub and LeVeque do, so a large mean costs the
// variance nothing.
template <typename T>
struct LayerNormFold {
  static constexpr FoldKind kKind = FoldKind::kRewrite;
  static constexpr Rounding kRounding = Rounding::kOther;
  static constexpr int kParameters = 2;
  using M = Math<T>;
  struct State {
    M count;
    M mean;
    M squares;
  };
  using Result = T;

  static SKUD_INLINE State Empty() { return {0, 0, 0}; }

  // About its first element, so that a constant row has exactly that mean. One deviation is then 0,
  // which bounds what the subtraction cancels.
  template <int kLanes, typename Lanes>
  static SKUD_INLINE State Of(const Lanes& x, int low, int high, I64 /*first*/) {
    M pivot = 0;
    M sum = 0;
    M squares = 0;
    SKUD_UNROLL
    for (int j = 0; j < kLanes; ++j) {
      if (j < low || j >= high) continue;
      if (j == low) pivot = Widen(x[j]);
      const M deviation = Widen(x[j]) - pivot;
      sum += deviation;
      squares += deviation * deviation;
    }
    const auto count = static_cast<M>(high - low);
    const M shift = sum / count;
    return {count, pivot + shift, squares - sum * shift};
  }

  static SKUD_INLINE State Join(State a, State b) {
    const M count = a.count + b.count;
    const M share = a.count == 0 ? 1 : math::RatioFor<T>(b.count, count);
    const M gap = b.mean - a.mean;
    return {count, a.mean + gap * share, a.squares + b.squares + gap * (a.count * share) * gap};
  }

  static SKUD_INLINE ShiftAndScale<M> Prepare(State state, I64 count, M eps) {
    return {state.mean,
            math::RsqrtFor<T>(math::RatioFor<T>(state.squares, static_cast<M>(count)) + eps)};
  }
  static SKUD_INLINE T Apply(ShiftAndScale<M> row, T x, T weight, T bias) {
    return Narrow<T>((Widen(x) - row.shift) * row.scale * Widen(weight) + Widen(bias));
  }
};

}  // namespace skud::portable
