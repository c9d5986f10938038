#pragma once

#include "kernels/map/cuda/reader.cuh"

namespace skud::device {

// Where one output element of a piecewise copy comes from.
template <typename T, typename Index>
struct Spot {
  const Span<T*>& span;
  Index position;
  Index stride;
  Index run;  // This many elements, from this one on, are a stride apart, or else none is live.
  bool live;
};

// RowAt is as a Reader's, and Find tells where one element of that row comes from.
template <typename F, typename T, typename Index>
concept SpotFinder = requires(const F finder, typename F::Row row, Index column) {
  { finder.Find(row, column) } -> Is<Spot<T, Index>>;
};

// Copies what a finder points to, and the scalar where it points to nothing. What the scalar
// replaces is never read.
template <typename S, typename Index, SpotFinder<typename S::Element, Index> Finder>
struct PiecewiseReader {
  using T = typename S::Element;
  using Row = typename Finder::Row;
  static constexpr bool kFetches = true;

  template <int kLanes>
  struct Batch {
    typename S::template Batch<kLanes> run;
    bool live;
  };

  T scalar;
  Finder finder;

  SKUD_INLINE Row RowAt(const auto& at) const { return finder.RowAt(at); }

  SKUD_INLINE T At(Row row, Index column) const {
    const Spot<T, Index> spot = finder.Find(row, column);
    T value = scalar;
    const T* const source = spot.span.data + spot.position;
    if (spot.live) value = *source;
    return value;
  }

  template <bool kSeamless, int kLanes>
  SKUD_INLINE bool Fetch(Row row, Index column, bool wanted, Batch<kLanes>& batch) const {
    const Spot<T, Index> spot = finder.Find(row, column);
    const bool reaches = S::template Reaches<kLanes>(spot.span, spot.position);
    const bool fetches = kSeamless || (wanted & (spot.run >= kLanes) & (reaches | !spot.live));
    batch.live = spot.live;
    if (fetches & spot.live) batch.run.Load(spot.span.data + spot.position, spot.stride);
    return fetches;
  }

  template <int kLanes>
  SKUD_INLINE Vec<T, kLanes> Finish(const Batch<kLanes>& batch) const {
    if (batch.live) return batch.run.Value();
    return Vec<T, kLanes>::Generate([&](int) { return scalar; });
  }
};

}  // namespace skud::device
