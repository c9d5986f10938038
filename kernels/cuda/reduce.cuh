#pragma once

#include "kernels/cuda/team.cuh"
#include "kernels/cuda/vector.cuh"
#include "kernels/portable/folds.cuh"

// The reduce family: reductions, softmax, norms and cumsum. A row is one or more segments, each cut
// into chunks of kLanes elements that start on a vector boundary. A team of threads folds a row, a
// batch of kDepth chunks a thread at a time. A row that fits in one batch is read once, even if it
// is then rewritten.
//
// A row may be split into parts. One launch then stores each part's state, and a second joins them
// in a fixed order.

namespace skud::device {

enum class Stage : U8 { kWhole, kParts, kJoin };

template <typename T, typename Result, typename Index, int kOuter, int kInner>
struct ReduceArguments {
  Result* out;
  const T* in;
  const T* weight;
  const T* bias;
  U8* states;  // Of the parts, by part and then by row.
  const Array<Divisor<Index>, kOuter>& outer;
  const Array<Index, kOuter>& out_strides;
  const Array<Index, kOuter>& in_strides;
  const Array<Divisor<Index>, kInner>& inner;  // Its last extent counts a segment's chunks.
  const Array<Index, kInner>& inner_strides;
  const Array<Index, 3>& steps;  // Along a row: of the output, the weight and the bias.
  const Divisor<Index>& rows;
  Index width;  // Of a segment.
  Index chunks;
  Index part_chunks;
  Index parts;
  Index teams;
  I64 count;  // A row's elements.
  Math<T> eps;
};

// kEven means that every segment is a whole number of aligned vectors.
template <typename Fold, int kLanes, int kDepth, int kTeam, bool kEven, typename T,
          typename Arguments, typename Index, int kOuter, int kInner>
class RowFolder {
  using State = typename Fold::State;
  using Vector = Vec<T, kLanes>;
  using Batch = Array<Vector, kDepth>;
  static constexpr int kBatchChunks = kDepth * kTeam;

 public:
  // A team past the end repeats the last one's work and stores nothing, so that it meets the
  // barriers.
  SKUD_INLINE RowFolder(const Arguments& arguments, Index team, State* shared)
      : arguments_(arguments), shared_(shared), is_real_(team < arguments.teams) {
    team = Min(team, arguments.teams - 1);
    part_ = Divide(team, arguments.rows);
    row_ = team - part_ * arguments.rows[0];
    const auto at = Unravel<kOuter>(row_, arguments.outer);
    in_ = arguments.in + Dot<kOuter>(at, arguments.in_strides);
    out_ = arguments.out + Dot<kOuter>(at, arguments.out_strides);
    first_ = part_ * arguments.part_chunks + Member();
    end_ = Min((part_ + 1) * arguments.part_chunks, arguments.chunks);
  }

  template <Stage kStage>
  SKUD_INLINE void Run() const {
    State* const states = reinterpret_cast<State*>(arguments_.states);
    const bool is_leader = is_real_ && Member() == 0;
    Batch batch;
    if constexpr (kStage == Stage::kParts) {
      const State state = FoldPart(batch);
      if (is_leader) states[part_ * arguments_.rows[0] + row_] = state;
    } else if constexpr (Fold::kKind == FoldKind::kScan) {
      Scan(kStage == Stage::kJoin ? JoinParts(states, part_) : Fold::Empty());
    } else if constexpr (Fold::kKind == FoldKind::kRewrite) {
      if (kStage == Stage::kJoin) batch = Load(LastBatch());
      const State state =
          kStage == Stage::kJoin ? JoinParts(states, arguments_.parts) : FoldPart(batch);
      Rewrite(Fold::Prepare(state, arguments_.count, arguments_.eps), batch);
    } else {
      const State state =
          kStage == Stage::kJoin ? JoinParts(states, arguments_.parts) : FoldPart(batch);
      if (is_leader) *out_ = Fold::Finish(state, arguments_.count);
    }
  }

 private:
  // Lanes [low, high) exist, and lane 0 is in this column of this segment.
  struct Chunk {
    const T* segment;
    Index column;
    int low;
    int high;

    SKUD_INLINE bool IsWhole() const { return kEven || high - low == kLanes; }
  };

  static SKUD_INLINE int Member() { return static_cast<int>(threadIdx.x % kTeam); }

  // As an offset from first_. It is the same for the whole block.
  SKUD_INLINE Index LastBatch() const {
    return (arguments_.part_chunks - 1) / kBatchChunks * kBatchChunks;
  }

  SKUD_INLINE Chunk Locate(Index chunk) const {
    const auto at = Unravel<kInner>(Min(chunk, arguments_.chunks - 1), arguments_.inner);
    const T* const segment = in_ + Dot<kInner - 1>(at, arguments_.inner_strides);
    if constexpr (kEven) {
      return {segment, at[kInner - 1] * kLanes, 0, kLanes};
    } else {
      const Index column = at[kInner - 1] * kLanes - Misalignment<kLanes>(segment);
      return {segment, column, static_cast<int>(Max<Index>(-column, 0)),
              static_cast<int>(Min<Index>(arguments_.width - column, kLanes))};
    }
  }

  SKUD_INLINE bool Exists(Index chunk, const Chunk& place) const {
    return chunk < end_ && place.low < place.high;
  }

  // The chunk's elements of a tensor that runs along the row. Lanes that do not exist repeat one
  // that does.
  SKUD_INLINE Vector Read(const T* data, Index step, const Chunk& place, bool is_aligned) const {
    if constexpr (kLanes > 1) {
      if (place.IsWhole() && is_aligned) return Vector::Load(data + place.column);
    }
    return Vector::Generate([&](int j) {
      return data[Min(Max<Index>(place.column + j, 0), arguments_.width - 1) * step];
    });
  }

  SKUD_INLINE Vector ReadParameter(const T* data, Index step, const Chunk& place) const {
    return Read(data, step, place,
                kEven || (step == 1 && Misalignment<kLanes>(data + place.column) == 0));
  }

  SKUD_INLINE Batch Load(Index offset) const {
    Batch batch;
    SKUD_UNROLL
    for (int k = 0; k < kDepth; ++k) {
      const Chunk place = Locate(first_ + offset + k * kTeam);
      batch[k] =
          Read(place.segment, kLanes > 1 ? 1 : arguments_.inner_strides[kInner - 1], place, true);
    }
    return batch;
  }

  SKUD_INLINE void Write(Index chunk, const Chunk& place, const Vector& values) const {
    if (!is_real_ || !Exists(chunk, place)) return;
    const Index step = arguments_.steps[0];
    if (kLanes > 1 && (kEven || (place.IsWhole() && step == 1 &&
                                 Misalignment<kLanes>(out_ + place.column) == 0))) {
      values.Store(out_ + place.column);
    } else {
      SKUD_UNROLL
      for (int j = 0; j < kLanes; ++j) {
        if (j >= place.low && j < place.high) out_[(place.column + j) * step] = values[j];
      }
    }
  }

  SKUD_INLINE State StateOf(Index chunk, const Vector& values) const {
    const Chunk place = Locate(chunk);
    if (!Exists(chunk, place)) return Fold::Empty();
    if (place.IsWhole()) return Fold::template Of<kLanes>(values, 0, kLanes, place.column);
    return Fold::template Of<kLanes>(values, place.low, place.high, place.column);
  }

  // Leaves the last batch in `batch`.
  SKUD_INLINE State FoldPart(Batch& batch) const {
    Running<Fold> state;
    SKUD_NO_UNROLL
    for (Index offset = 0; offset < arguments_.part_chunks; offset += kBatchChunks) {
      batch = Load(offset);
      State own = StateOf(first_ + offset, batch[0]);
      SKUD_UNROLL
      for (int k = 1; k < kDepth; ++k)
        own = Fold::Join(own, StateOf(first_ + offset + k * kTeam, batch[k]));
      state.Add(own);
    }
    return JoinTeam<Fold, kTeam>(state.Total(), shared_);
  }

  SKUD_INLINE State JoinParts(const State* states, Index count) const {
    State state = Fold::Empty();
    for (Index part = Member(); part < count; part += kTeam)
      state = Fold::Join(state, states[part * arguments_.rows[0] + row_]);
    return JoinTeam<Fold, kTeam>(state, shared_);
  }

  // From the last batch, which is at hand, back to the first, which has been in the cache longest.
  template <typename Row>
  SKUD_INLINE void Rewrite(const Row& row, Batch batch) const {
    SKUD_NO_UNROLL
    for (Index offset = LastBatch();; batch = Load(offset -= kBatchChunks)) {
      SKUD_UNROLL
      for (int k = 0; k < kDepth; ++k) {
        const Index chunk = first_ + offset + k * kTeam;
        const Chunk place = Locate(chunk);
        if (!Exists(chunk, place)) continue;
        const Vector weight = Fold::kParameters > 0
                                  ? ReadParameter(arguments_.weight, arguments_.steps[1], place)
                                  : batch[k];
        const Vector bias = Fold::kParameters > 1
                                ? ReadParameter(arguments_.bias, arguments_.steps[2], place)
                                : batch[k];
        Write(chunk, place, Vector::Generate([&](int j) {
                return Fold::Apply(row, batch[k][j], weight[j], bias[j]);
              }));
      }
      if (offset == 0) break;
    }
  }

  SKUD_INLINE void Scan(State before) const {
    Running<Fold> carry;
    carry.Add(before);
    Batch next = Load(0);
    SKUD_NO_UNROLL
    for (Index offset = 0; offset < arguments_.part_chunks; offset += kBatchChunks) {
      const Batch batch = next;
      if (offset < LastBatch()) next = Load(offset + kBatchChunks);
      Array<State, kDepth> sums;
      SKUD_UNROLL
      for (int k = 0; k < kDepth; ++k) sums[k] = StateOf(first_ + offset + k * kTeam, batch[k]);
      const auto prefixes = ScanTeam<Fold, kTeam>(sums, shared_);
      State within = Fold::Empty();
      SKUD_UNROLL
      for (int k = 0; k < kDepth; ++k) {
        const Index chunk = first_ + offset + k * kTeam;
        const Chunk place = Locate(chunk);
        State running = Fold::Join(within, prefixes[k].before);
        Write(chunk, place, Vector::Generate([&](int j) {
                if (j >= place.low) running = Fold::Join(running, Widen(batch[k][j]));
                return Narrow<T>(static_cast<Math<T>>(Fold::Join(carry.Total(), running)));
              }));
        within = Fold::Join(within, prefixes[k].total);
      }
      carry.Add(within);
    }
  }

  const Arguments& arguments_;
  State* shared_;
  bool is_real_;
  Index part_;
  Index row_;
  const T* in_;
  typename Fold::Result* out_;
  Index first_;  // This thread's first chunk, and the end of its part.
  Index end_;
};

// The host reserves kStateBytes for each state.
template <typename Fold, Stage kStage, int kLanes, int kDepth, int kTeam, int kThreads, bool kEven,
          int kStateBytes, typename T, typename Result, typename Index, int kOuter, int kInner>
SKUD_INLINE void FoldRows(const ReduceArguments<T, Result, Index, kOuter, kInner>& arguments,
                          void* shared) {
  static_assert(sizeof(typename Fold::State) <= kStateBytes);
  const Index team =
      static_cast<Index>(blockIdx.x) * (kThreads / kTeam) + static_cast<Index>(threadIdx.x / kTeam);
  const RowFolder<Fold, kLanes, kDepth, kTeam, kEven, T,
                  ReduceArguments<T, Result, Index, kOuter, kInner>, Index, kOuter, kInner>
      folder(arguments, team, static_cast<typename Fold::State*>(shared));
  folder.template Run<kStage>();
}

// A reduction whose rows lie side by side in memory. A thread takes kLanes of them, as one aligned
// vector, and stores the states of one part. Chunks are single elements here.
template <typename Fold, int kLanes, int kDepth, int kThreads, typename T, typename Result,
          typename Index, int kOuter, int kInner>
SKUD_INLINE void FoldColumns(const ReduceArguments<T, Result, Index, kOuter, kInner>& arguments) {
  using State = typename Fold::State;
  const Index thread = static_cast<Index>(blockIdx.x) * kThreads + static_cast<Index>(threadIdx.x);
  if (thread >= arguments.teams / kLanes) return;
  const Index part = Divide(thread * kLanes, arguments.rows);
  const Index row = thread * kLanes - part * arguments.rows[0];
  const T* const in =
      arguments.in + Dot<kOuter>(Unravel<kOuter>(row, arguments.outer), arguments.in_strides);
  const Index end = Min((part + 1) * arguments.part_chunks, arguments.chunks);

  Array<Running<Fold>, kLanes> states;
  SKUD_NO_UNROLL
  for (Index first = part * arguments.part_chunks; first < end; first += kDepth) {
    Array<Vec<T, kLanes>, kDepth> batch;
    SKUD_UNROLL
    for (int k = 0; k < kDepth; ++k) {
      const auto at = Unravel<kInner>(Min(first + k, end - 1), arguments.inner);
      batch[k] = Vec<T, kLanes>::Load(in + Dot<kInner>(at, arguments.inner_strides));
    }
    SKUD_UNROLL
    for (int j = 0; j < kLanes; ++j) {
      Array<T, kDepth> column;
      SKUD_UNROLL
      for (int k = 0; k < kDepth; ++k) column[k] = batch[k][j];
      const State own =
          first + kDepth <= end
              ? Fold::template Of<kDepth>(column, 0, kDepth, first)
              : Fold::template Of<kDepth>(column, 0, static_cast<int>(end - first), first);
      states[j].Add(own);
    }
  }
  SKUD_UNROLL
  for (int j = 0; j < kLanes; ++j)
    reinterpret_cast<State*>(arguments.states)[thread * kLanes + j] = states[j].Total();
}

}  // namespace skud::device
