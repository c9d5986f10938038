#pragma once

#include "kernels/fold/cuda/folding.cuh"

namespace skud::device {

// Writes the running sums of one part of a row, a batch at a time, with the next in flight if there
// are the registers for it.
template <Scanning Fold, typename Policy, typename T, typename Index>
class Scanner {
  using State = typename Fold::State;
  static constexpr int kDepth = Policy::kDepth;
  static constexpr bool kOverlaps = kDepth * Policy::kThreads <= 2048;

 public:
  // `before` is the sum of the earlier parts' bodies.
  SKUD_INLINE Scanner(Alongside<T, Index, Policy::kEven> out, State before) : out_(out) {
    carry_.Add(before);
  }

  // The row's ends fall to the first thread of its first part, and of its last.
  SKUD_INLINE void Run(const Share<Policy, T, Index, 1>& share, bool is_first, bool is_last,
                       State* shared) {
    auto next = share.Body(0);
    if constexpr (!Policy::kEven) ScanAlone(share.Head(), is_first && Policy::Member() == 0);
    SKUD_NO_UNROLL
    for (Index offset = 0; offset <= share.LastBatch(); offset += Policy::kBatchChunks) {
      const auto batch = next;
      if (!kOverlaps) ScanTogether(batch, shared);
      if (offset < share.LastBatch()) next.Become(share.Body(offset + Policy::kBatchChunks));
      if (kOverlaps) ScanTogether(batch, shared);
    }
    if (!Policy::kEven && is_last && Policy::Member() == 0) ScanAlone(share.Tail(), true);
  }

 private:
  template <int kLanes>
  SKUD_INLINE Vec<T, kLanes> Scanned(const Vec<T, kLanes>& chunk, State sum) const {
    return Vec<T, kLanes>::Generate([&](int j) {
      sum = Fold::Join(sum, Widen(chunk[j]));
      return Narrow<T>(static_cast<Math<T>>(Fold::Join(carry_.Total(), sum)));
    });
  }

  template <int kCount>
  SKUD_INLINE void ScanAlone(Batch<T, 1, kCount, Index> batch, bool writes) {
    State within = Fold::Empty();
    SKUD_UNROLL
    for (int k = 0; k < kCount; ++k) {
      const State before = within;
      within = Fold::Join(within, Widen(batch.chunks[k][0]));
      batch.chunks[k] = Scanned(batch.chunks[k], before);
    }
    if (writes) out_.Write(batch.places, [&](int k) { return batch.chunks[k]; });
    carry_.Add(within);
  }

  SKUD_INLINE void ScanTogether(const auto& batch, State* shared) {
    Array<State, kDepth> sums;
    SKUD_UNROLL
    for (int k = 0; k < kDepth; ++k) sums[k] = Folding<Fold>::OfChunk(batch.chunks[k]);
    const auto prefixes = ScanTeam<Fold, Policy::kTeam>(sums, shared);
    State within = Fold::Empty();
    out_.Write(batch.places, [&](int k) {
      const State before = Fold::Join(within, prefixes[k].before);
      within = Fold::Join(within, prefixes[k].total);
      return Scanned(batch.chunks[k], before);
    });
    carry_.Add(within);
  }

  Alongside<T, Index, Policy::kEven> out_;
  Running<Fold> carry_;
};

}  // namespace skud::device
