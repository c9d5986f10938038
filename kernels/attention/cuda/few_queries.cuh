#pragma once

#include "kernels/attention/sight.cuh"
#include "kernels/common/cuda/pipeline.cuh"
#include "kernels/common/cuda/plain.cuh"
#include "kernels/common/cuda/tile.cuh"
#include "kernels/common/portable/functions.cuh"
#include "kernels/common/portable/math.cuh"

// Attention on tensor cores, for a tile of up to 8 of one key head's queries. Every warp works out
// all the tile's scores, and takes its own share of the values' features, so warps never exchange
// anything. A weight is rounded to 16 bits in the first 8 rows of a fragment, and what that lost
// goes in the other 8, so the sums are nearly as exact as in f32.
//
// Keys are taken 32 at a time, in chunks that are summed apart and joined in order. So the bits
// depend on the chunks' length alone.
//
// Besides those of sight.cuh, the arguments are `blocks`, along the batch, the key heads, the
// chunks and the tiles; `tile_rows`; `chunk`, in keys; `by_group`; `alarm`; and `parts`, for the
// state of each chunk of each row if blocks share the keys.

namespace skud::device {

// Softmax over some keys, for a few features: their sums and the sum of the weights, under a shift.
template <int kCount>
struct Weighted {
  // Weights are this many powers of two larger than usual, which keeps small ones from being
  // subnormal in f16.
  static constexpr F32 kHeadroom = 14;

  static SKUD_INLINE F32 Weight(F32 score, F32 largest, F32 headroom = 0) {
    const F32 shift = largest == math::Lowest<F32>() ? 0 : largest;
    return ptx::Exp2(MultiplyAdd(score - shift, 0x1.715476p0F, headroom));
  }

  SKUD_INLINE void Join(const Weighted& later) {
    const F32 both = ptx::Extreme<true>(largest, later.largest);
    const F32 own = Weight(largest, both);
    const F32 other = Weight(later.largest, both);
    largest = both;
    total = MultiplyAdd(later.total, other, total * own);
    SKUD_UNROLL
    for (int e = 0; e < kCount; ++e) sums[e] = MultiplyAdd(later.sums[e], other, sums[e] * own);
  }

  SKUD_INLINE F32 Mean(int e) const { return total == 0 ? 0 : sums[e] * ptx::Reciprocal(total); }

  F32 largest = math::Lowest<F32>();
  F32 total = 0;
  Array<F32, kCount> sums{};
};

// In `parts`, a chunk of a row is its sums, padded to whole pieces, and a piece with the rest.
SKUD_INLINE int PartFloats(const auto& a) { return static_cast<int>((a.width + 3) / 4 * 4 + 4); }

// The query that a lane has a part in.
template <typename Mask>
class OwnQuery {
 public:
  SKUD_INLINE OwnQuery(const auto& a, I64 batch, I64 key_head, auto first_row, const Sight& sight) {
    const auto last = Min(first_row + a.tile_rows, a.group * a.queries) - 1;
    const auto row = Min(first_row + Lane() / 4, last);
    is_there = first_row + Lane() / 4 <= last;
    query = Divide(row, a.by_group);
    head = key_head * a.group + (row - query * a.group);
    end = static_cast<int>(Max<I64>(sight.EndFor(query), 0));
    tile_end = static_cast<int>(Max<I64>(sight.EndFor(Divide(last, a.by_group)), 0));
    if constexpr (!kIsSame<Mask, void>) mask_ = RowOf(a.mask, a.mask_strides, batch, head, query);
  }

  // What is added to a score.
  SKUD_INLINE F32 BiasOf(const auto& a, int key) const {
    if (key >= end) return math::Lowest<F32>();
    if constexpr (kIsSame<Mask, void>) {
      return 0;
    } else if constexpr (kIsSame<Mask, Bool>) {
      return mask_[I64{key} * a.mask_strides[3]].bits != 0 ? 0 : math::Lowest<F32>();
    } else {
      return Widen(mask_[I64{key} * a.mask_strides[3]]);
    }
  }

  // For the biases of some keys, which the query's four lanes share out.
  SKUD_INLINE void Prefetch(const auto& a, int first, int count) const {
    const int key = first + (count - 1) * (Lane() % 4) / 3;
    if constexpr (!kIsSame<Mask, void>) {
      if (key < end) PrefetchToL1(mask_ + I64{key} * a.mask_strides[3]);
    }
  }

  // How many of `count` keys, from `first` on in one direction, no query of the tile sees.
  template <int kDirection>
  SKUD_INLINE int CountHidden(const auto& a, int first, int count) const {
    constexpr int kAtOnce = 64;
    int hidden = count;
    SKUD_NO_UNROLL
    for (int begin = 0; begin < hidden; begin += kAtOnce) {
      SKUD_UNROLL
      for (int i = 0; i < kAtOnce; i += 4) {
        const int place = Min(begin + i + Lane() % 4, count - 1);
        if (BiasOf(a, first + kDirection * place) != math::Lowest<F32>())
          hidden = Min(hidden, place);
      }
      hidden = JoinLanes<kWarp>(hidden, [](int x, int y) { return Min(x, y); });
    }
    return hidden;
  }

  bool is_there;
  I64 head;
  I64 query;
  int end;  // It sees no key from here on.
  int tile_end;

 private:
  const Mask* mask_ = nullptr;
};

// kDepth is a multiple of 32. kDepthRoom and kWidthRoom are powers of two, which hold the features.
template <typename CoreType, int kStageKeys, int kUsedDepth, int kDepthRoom, int kWidthRoom>
struct AttentionShape {
  using Core = CoreType;
  using T = typename Core::Element;
  using Queries = Tile<T, 8, kDepthRoom>;
  using Keys = Tile<T, kStageKeys, kDepthRoom>;
  using Values = Tile<T, kStageKeys, kWidthRoom>;

  static constexpr int kKeys = kStageKeys;
  static constexpr int kDepth = kUsedDepth;
  static constexpr int kEights = kWidthRoom / 8 / (Core::kThreads / kWarp);  // A warp's features.
};

// A warp's sums over one chunk.
template <typename Shape>
class ChunkSums {
 public:
  using Core = typename Shape::Core;
  using T = typename Shape::T;
  using State = Weighted<2 * Shape::kEights>;
  using Queries = Array<typename Core::Right, Shape::kDepth / 16>;

  // Takes 32 keys of a stage, from row `first` of its tiles. bias_of(i) is that of the i-th.
  SKUD_INLINE void Add(const Queries& queries, Piece* stage, int first, int feature, F32 scale,
                       auto bias_of) {
    Array<F32, 8> scores;
    SKUD_UNROLL
    for (int s = 0; s < 8; ++s) scores[s] = bias_of(s / 2 * 8 + Lane() % 4 * 2 + s % 2);
    const auto products = Multiply(queries, typename Shape::Keys(stage), first);
    F32 largest = largest_;
    SKUD_UNROLL
    for (int s = 0; s < 8; ++s) {
      if (scores[s] != math::Lowest<F32>())
        scores[s] = MultiplyAdd(products[s / 2][s % 2], scale, scores[s]);
      largest = ptx::Extreme<true>(largest, scores[s]);
    }
    largest = JoinLanes<4>(largest, [](F32 x, F32 y) { return ptx::Extreme<true>(x, y); });
    const F32 decay = State::Weight(largest_, largest);
    largest_ = largest;
    total_ *= decay;
    Array<typename Core::Left, 2> weights;
    SKUD_UNROLL
    for (int s = 0; s < 8; s += 2) {
      const F32 low = State::Weight(scores[s], largest, State::kHeadroom);
      const F32 high = State::Weight(scores[s + 1], largest, State::kHeadroom);
      total_ += low + high;
      const auto rounded = BitCast<Vec<T, 2>>(weights[s / 4][s % 4] = PairOf<T>(low, high));
      weights[s / 4][s % 4 + 1] = PairOf<T>(low - Widen(rounded[0]), high - Widen(rounded[1]));
    }
    const typename Shape::Values values(stage + Shape::Keys::kPieces);
    SKUD_UNROLL
    for (int j = 0; j < Shape::kEights; ++j) {
      const auto rights = values.RightsOfTranspose(first, feature + 8 * j);
      SKUD_UNROLL
      for (F32& sum : sums_[j].items) sum *= decay;
      Mma(weights[0], rights[0], sums_[j]);
      Mma(weights[1], rights[1], sums_[j]);
    }
  }

  // What rounding lost may be 0 or negative, so it says nothing of an infinite value.
  SKUD_INLINE State Finish() const {
    State state{largest_, JoinLanes<4>(total_, Adding{})};
    SKUD_UNROLL
    for (int e = 0; e < 2 * Shape::kEights; ++e) {
      const F32 most = sums_[e / 2][e % 2];
      state.sums[e] = most * 0 == 0 ? most + sums_[e / 2][2 + e % 2] : most;
    }
    return state;
  }

 private:
  static SKUD_INLINE Array<typename Core::Sums, 4> Multiply(const Queries& queries,
                                                            typename Shape::Keys keys, int first) {
    Array<typename Core::Sums, 4> products{};
    SKUD_UNROLL
    for (int d = 0; d < Shape::kDepth / 16; d += 2) {
      SKUD_UNROLL
      for (int j = 0; j < 4; ++j) {
        const auto rights = keys.Rights(first + 8 * j, 16 * d);
        SKUD_UNROLL
        for (int half = 0; half < 2; ++half)
          Mma(typename Core::Left{{{queries[d + half][0], 0, queries[d + half][1], 0}}},
              rights[half], products[j]);
      }
    }
    return products;
  }

  F32 largest_ = math::Lowest<F32>();
  F32 total_ = 0;  // Of this lane's keys.
  Array<typename Core::Sums, Shape::kEights> sums_{};
};

// With kShares, a block takes one chunk, and leaves it for JoinKeyChunks. With kSkipsPadding,
// chunks count from the first key that the tile sees, so that hidden keys before it change no bit.
template <typename Shape, typename Mask, bool kIsAligned, bool kShares, bool kSkipsPadding>
SKUD_INLINE void AttendFewQueries(const auto& a, Piece* stages, auto barriers) {
  using Core = typename Shape::Core;
  using Index = decltype(+a.keys);
  using State = typename ChunkSums<Shape>::State;
  const auto at = Unravel<4>(static_cast<Index>(blockIdx.x), a.blocks);
  const Sight sight(a, at[0]);
  if (!sight.is_in_range()) RaiseAlarm(a.alarm);
  const Index first_row = at[3] * a.tile_rows;
  const OwnQuery<Mask> own(a, at[0], at[1], first_row, sight);
  int begin = static_cast<int>(at[2] * a.chunk);
  if (kShares && begin >= own.tile_end) return;
  if (kSkipsPadding) begin += own.template CountHidden<1>(a, 0, own.tile_end);
  int count = kShares ? Min(own.tile_end - begin, static_cast<int>(a.chunk)) : own.tile_end - begin;
  if (!kIsSame<Mask, void>) count -= own.template CountHidden<-1>(a, begin + count - 1, count);

  const typename Shape::Queries query_tile(stages + Core::kAllStagePieces);
  const auto fill = [&](int step, Piece* stage) {
    const auto query_at = [&](int i) {
      const Index query = Divide(first_row + i, a.by_group);
      return RowOf(a.q, a.q_strides, at[0], (at[1] - query) * I64{a.group} + first_row + i, query);
    };
    const Index rows = Min(a.tile_rows, a.group * a.queries - first_row);
    if (step == 0)
      query_tile.template Fill<Core::kThreads, kIsAligned>(query_at, 0, a.q_strides[3], rows,
                                                           a.depth);
    const auto copy = [&](auto tile, const auto* tensor, const auto& strides, Index features) {
      const auto* const first = RowOf(tensor, strides, at[0], at[1], begin);
      tile.template Fill<Core::kThreads, kIsAligned>(
          [&](int i) { return first + I64{i} * strides[2]; }, I64{step * Shape::kKeys} * strides[2],
          strides[3], Index{count - step * Shape::kKeys}, features);
    };
    own.Prefetch(a, begin + step * Shape::kKeys, Shape::kKeys);
    copy(typename Shape::Keys(stage), a.k, a.k_strides, a.depth);
    copy(typename Shape::Values(stage + Shape::Keys::kPieces), a.v, a.v_strides, a.width);
  };

  const int feature = static_cast<int>(threadIdx.x / kWarp) * 8 * Shape::kEights;
  typename ChunkSums<Shape>::Queries queries{};
  ChunkSums<Shape> sums;
  State whole;
  Index left = a.chunk;
  RunPipeline<Core>(stages, barriers, (count + Shape::kKeys - 1) / Shape::kKeys, fill,
                    [&](int step, Piece* stage) {
                      SKUD_UNROLL
                      for (int d = 0; d < Shape::kDepth / 16; d += 2) {
                        if (step > 0) break;
                        const auto pair = query_tile.Rights(0, 16 * d);
                        queries[d] = pair[0];
                        queries[d + 1] = pair[1];
                      }
                      SKUD_UNROLL
                      for (int first = 0; first < Shape::kKeys; first += 32) {
                        const int key = begin + step * Shape::kKeys + first;
                        sums.Add(queries, stage, first, feature, a.scale,
                                 [&](int i) { return own.BiasOf(a, key + i); });
                      }
                      left -= Shape::kKeys;
                      if (kShares || left > 0) return;
                      whole.Join(sums.Finish());
                      sums = {};
                      left = a.chunk;
                    });
  const State last = sums.Finish();
  if (!own.is_there) return;

  const int own_feature = feature + Lane() % 4 * 2;
  if constexpr (kShares) {
    const I64 row = (I64{at[0]} * a.heads + own.head) * a.queries + own.query;
    F32* const part = a.parts + (row * a.blocks[2][0] + at[2]) * PartFloats(a);
    const auto store = [&](int place, F32 x, F32 y) {
      Vec<F32, 2>::Pack({{x, y}}).Store(part + place);
    };
    SKUD_UNROLL
    for (int j = 0; j < Shape::kEights; ++j) {
      if (own_feature + 8 * j < PartFloats(a) - 4)
        store(own_feature + 8 * j, last.sums[2 * j], last.sums[2 * j + 1]);
    }
    if (own_feature == 0) store(PartFloats(a) - 4, last.largest, last.total);
  } else {
    whole.Join(last);
    auto* const out = RowOf(a.out, a.out_strides, at[0], own.head, own.query);
    SKUD_UNROLL
    for (int e = 0; e < 2 * Shape::kEights; ++e) {
      const int place = own_feature + e / 2 * 8 + e % 2;
      if (place < a.width) out[place] = Narrow<typename Shape::T>(whole.Mean(e));
    }
  }
}

// A thread takes four features of a query. Here `blocks` count threads: along the batch, the heads,
// the queries and the features.
template <typename T>
SKUD_INLINE void JoinKeyChunks(const auto& a, I64 threads, I64 chunks_of_row) {
  constexpr int kAtOnce = 8;
  if (UnitOfThisThread() >= threads) return;
  const auto at = Unravel<4>(static_cast<decltype(+a.keys)>(UnitOfThisThread()), a.blocks);
  const I64 row = (I64{at[0]} * a.heads + at[1]) * a.queries + at[2];
  const F32* const first = a.parts + row * chunks_of_row * PartFloats(a);
  const auto end = static_cast<U32>(Max<I64>(Sight(a, at[0]).EndFor(at[2]), 0));
  const int chunks =
      static_cast<int>((end + a.chunk - 1) >> (__ffs(static_cast<int>(a.chunk)) - 1));
  Weighted<4> whole;
  SKUD_NO_UNROLL
  for (int chunk = 0; chunk < chunks; chunk += kAtOnce) {
    Array<Array<Vec<F32, 4>, 2>, kAtOnce> parts;
    SKUD_UNROLL
    for (int c = 0; c < kAtOnce; ++c) {
      const F32* const part = first + I64{Min(chunk + c, chunks - 1)} * PartFloats(a);
      parts[c] = {
          {Vec<F32, 4>::Load(part + 4 * at[3]), Vec<F32, 4>::Load(part + PartFloats(a) - 4)}};
    }
    SKUD_UNROLL
    for (int c = 0; c < kAtOnce; ++c) {
      if (chunk + c < chunks)
        whole.Join({parts[c][1][0], parts[c][1][1], BitCast<Array<F32, 4>>(parts[c][0])});
    }
  }
  T* const out = RowOf(a.out, a.out_strides, at[0], at[1], at[2]) + 4 * at[3];
  SKUD_UNROLL
  for (int e = 0; e < 4; ++e) {
    if (4 * at[3] + e < a.width) out[e] = Narrow<T>(whole.Mean(e));
  }
}

}  // namespace skud::device
