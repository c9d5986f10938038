#pragma once

#include "kernels/fold/cuda/arguments.cuh"
#include "kernels/fold/cuda/rewrite.cuh"
#include "kernels/fold/cuda/scan.cuh"

// The reduce family: reductions, softmax, norms and cumsum. A team of threads folds a part of a
// row, as row.cuh shares it out. A part that fits in one batch is read once, even if it is then
// rewritten.

namespace skud::device {

// A row is one part, or else kParts stores its parts' states and a second launch joins them. A
// cluster of blocks, with a part each, does both in one launch.
enum class Stage : U8 { kWhole, kParts, kJoin, kCluster };

constexpr int kClusterBlocks = 8;

template <RowFold Fold, Stage kStage, typename Policy, typename T, typename Result, typename Index,
          int kOuter, int kInner>
class RowFolder {
  using State = typename Fold::State;
  using Arguments = FoldArguments<T, Result, Index, kOuter, kInner>;
  using Body = Batch<T, Policy::kLanes, Policy::kDepth, Index>;
  static constexpr int kTeam = Policy::kTeam;

 public:
  // A team past the end has nothing to fold, and still meets the barriers.
  SKUD_INLINE RowFolder(const Arguments& arguments, Index team, State* shared)
      : arguments_(arguments),
        shared_(shared),
        is_real_(team < arguments.teams),
        part_(PartOf(Min(team, arguments.teams - 1))),
        row_(RowOf(Min(team, arguments.teams - 1))),
        share_(arguments.shape, arguments.InAt(row_), part_, is_real_) {}

  SKUD_INLINE void Run() const {
    if constexpr (kStage == Stage::kParts) {
      Body last;
      Keep(FoldPart(last, OwnEnds()));
    } else if constexpr (Scanning<Fold>) {
      Body last;
      const State before = kStage == Stage::kWhole ? Fold::Empty() : Total(last, OwnEnds(), part_);
      Scanner<Fold, Policy, T, Index>(Along(arguments_.OutAt(row_), 0), before)
          .Run(share_, part_ == 0, part_ == arguments_.shape.parts - 1, shared_);
    } else if constexpr (Rewriting<Fold>) {
      Rewrite();
    } else {
      static_assert(Reducing<Fold>);
      Body last;
      const State state = Total(last, OwnEnds(), arguments_.shape.parts);
      if (IsLeader() && part_ == 0) *arguments_.OutAt(row_) = Fold::Finish(state, arguments_.count);
    }
  }

 private:
  // The parts of a cluster are neighbours. Otherwise the rows are.
  SKUD_INLINE Index PartOf(Index team) const {
    if constexpr (kStage == Stage::kWhole) return 0;
    return kStage == Stage::kCluster ? team % kClusterBlocks : Divide(team, arguments_.rows);
  }

  SKUD_INLINE Index RowOf(Index team) const {
    return kStage == Stage::kCluster ? team / kClusterBlocks : team - part_ * arguments_.rows[0];
  }

  SKUD_INLINE bool IsLeader() const { return is_real_ && Policy::Member() == 0; }

  SKUD_INLINE Alongside<T, Index, Policy::kEven> Along(T* data, int which) const {
    return {data, arguments_.steps[which], arguments_.shape.width};
  }

  // The first part has the ends of a row of one segment. A scan sees to its own.
  static constexpr bool kHasOwnEnds = !Policy::kEven && kInner == 1 && !Scanning<Fold>;

  SKUD_INLINE bool HasEnds() const {
    return kHasOwnEnds && part_ == 0 && Policy::Member() < 2 * Policy::kLanes;
  }

  SKUD_INLINE auto OwnEnds() const { return share_.template Ends<kTeam>(0, HasEnds()); }

  // A ragged row often ends early in its last batch, which then holds nothing for most warps.
  static SKUD_INLINE bool IsBare(const Body& batch) {
    return !Policy::kEven && kInner == 1 && !batch.places[0].exists;
  }

  // Leaves the part's last batch in `last`.
  SKUD_INLINE State FoldPart(Body& last, const auto& ends) const {
    const RowShape<Index, kInner>& shape = arguments_.shape;
    Running<Fold> running;
    State state;
    SKUD_NO_UNROLL
    for (Index offset = 0;; offset += Policy::kBatchChunks) {
      last.Become(share_.Body(offset));
      state = IsBare(last) ? Fold::Empty() : Folding<Fold>::OfBatch(last);
      if (share_.LastBatch() == 0) break;
      running.Add(state);
      if (offset != share_.LastBatch()) continue;
      state = running.Total();
      break;
    }
    if constexpr (kHasOwnEnds) {
      if (HasEnds()) state = Fold::Join(state, Folding<Fold>::OfBatch(ends));
    } else if constexpr (!Policy::kEven && kInner > 1) {
      const Index segments = Divide(shape.chunks, shape.extents[kInner - 1]);
      running = {};
      for (Index s = part_ * kTeam + Policy::Member(); s < segments; s += shape.parts * kTeam)
        running.Add(Folding<Fold>::OfBatch(share_.template Ends<1>(s, true)));
      state = Fold::Join(state, running.Total());
    }
    return JoinTeam<Folding<Fold>, kTeam>(state, shared_);
  }

  SKUD_INLINE State* StateOf(Index part) const {
    return arguments_.template StateAt < State, kTeam == 1 > (row_, part);
  }

  SKUD_INLINE void Keep(State state) const {
    if (IsLeader()) *StateOf(part_) = state;
  }

  // What the row's first `parts` parts come to.
  SKUD_INLINE State Total(Body& last, const auto& ends, Index parts) const {
    if constexpr (kStage == Stage::kWhole) return FoldPart(last, ends);
    if constexpr (kStage == Stage::kCluster) {
      Keep(FoldPart(last, ends));
      ptx::SyncCluster();
    } else if constexpr (Rewriting<Fold>) {
      last.Become(share_.Body(share_.LastBatch()));
    }
    constexpr int kJoiners = kStage == Stage::kCluster ? kClusterBlocks : kTeam;
    State state = Fold::Empty();
    const auto first = static_cast<Index>(threadIdx.x % kJoiners);
    if (first < parts) state = *StateOf(first);
    if constexpr (kStage == Stage::kJoin) {
      for (Index part = first + kJoiners; part < parts; part += kJoiners)
        state = Fold::Join(state, *StateOf(part));
    }
    return JoinTeam<Folding<Fold>, kJoiners>(state, shared_);
  }

  // From the last batch, which is at hand, back to the first, which has been in the cache longest.
  SKUD_INLINE void Rewrite() const {
    // Parameters are loaded before the fold, if there are the registers to hold them.
    constexpr int kVectors = Policy::kDepth * (1 + Fold::kParameters);
    constexpr bool kAhead = Policy::kEven && kVectors * Policy::kThreads <= 6144;
    const Rewriter<Fold, Policy::kEven, T, Index> rewriter{
        Along(arguments_.OutAt(row_), 0), Along(arguments_.weight, 1), Along(arguments_.bias, 2)};
    Body batch{share_.BodyPlaces(share_.LastBatch()), {}};
    auto parameters = rewriter.Read(kAhead ? batch : Body{});
    const auto ends = OwnEnds();
    const auto row =
        Fold::Prepare(Total(batch, ends, arguments_.shape.parts), arguments_.count, arguments_.eps);
    SKUD_NO_UNROLL
    for (Index offset = share_.LastBatch();;) {
      if constexpr (kAhead) {
        rewriter.Write(row, batch, [&](int k) { return parameters[k]; });
      } else if (!IsBare(batch)) {
        rewriter.Write(row, batch);
      }
      if (offset == 0) break;
      batch.Become(share_.Body(offset -= Policy::kBatchChunks));
      if constexpr (kAhead) parameters = rewriter.Read(batch);
    }
    if (HasEnds()) rewriter.Write(row, ends);
  }

  const Arguments& arguments_;
  State* shared_;
  bool is_real_;
  Index part_;
  Index row_;
  Share<Policy, T, Index, kInner> share_;
};

// The host reserves kStateBytes for each state.
template <RowFold Fold, Stage kStage, typename Policy, int kStateBytes, typename T, typename Result,
          typename Index, int kOuter, int kInner>
SKUD_INLINE void FoldRows(const FoldArguments<T, Result, Index, kOuter, kInner>& arguments,
                          void* shared) {
  static_assert(sizeof(typename Fold::State) <= kStateBytes);
  const Index team = static_cast<Index>(blockIdx.x) * (Policy::kThreads / Policy::kTeam) +
                     static_cast<Index>(threadIdx.x / Policy::kTeam);
  RowFolder<Fold, kStage, Policy, T, Result, Index, kOuter, kInner>(
      arguments, team, static_cast<typename Fold::State*>(shared))
      .Run();
}

}  // namespace skud::device
