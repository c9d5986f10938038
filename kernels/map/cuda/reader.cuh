#pragma once

#include "kernels/common/cuda/run.cuh"

// What gives a map its values. In a reader, conditions are joined with & and |, since && and ||
// would become branches that split a warp.

namespace skud::device {

// RowAt gives what the outer coordinates settle, and At one element of that row.
template <typename R, typename T, typename Index, int kRank>
concept Reader =
    requires(const R reader, Array<Index, kRank> at, typename R::Row row, Index column) {
      { reader.RowAt(at) } -> Is<typename R::Row>;
      { reader.At(row, column) } -> Is<T>;
    };

// A reader that can also give kLanes elements at once. Fetch starts to load them, or declines: if
// they are not `wanted`, or wide accesses cannot reach them. Finish is the first to use what was
// loaded. It may be called after Fetch has declined, and its result is then dropped.
template <typename R, typename T, typename Index, int kLanes>
concept Fetcher = R::kFetches && requires(const R reader, typename R::Row row, Index column,
                                          bool wanted, typename R::template Batch<kLanes> batch) {
  { reader.template Fetch</*kSeamless=*/false>(row, column, wanted, batch) } -> Is<bool>;
  { reader.Finish(batch) } -> Is<Vec<T, kLanes>>;
};

// For a reader whose neighbouring lanes have nothing in common.
template <typename Reader>
struct ByLane : Reader {
  static constexpr bool kFetches = false;
};

// An input's element, its step along the inner dim, and whether its vectors are aligned.
template <typename T, int kStep, bool kAligned>
struct Stream {
  using Element = T;

  template <int kLanes>
  using Batch = Run<T, kLanes, kStep, kAligned>;

  template <typename Index>
  static SKUD_INLINE Index Step(Index stride) {
    return kStep == kAnyStep ? stride : kStep;
  }

  template <int kLanes, typename Index>
  static SKUD_INLINE bool Reaches(const Span<T*>& span, Index position) {
    return !Batch<kLanes>::kOverreads ||
           position + Batch<kLanes>::kReach <= static_cast<Index>(span.length);
  }
};

// One strided input.
template <typename S, typename Index, int kRank>
struct Input {
  template <int kLanes>
  using Batch = typename S::template Batch<kLanes>;

  const Span<typename S::Element*>& span;
  const Array<Index, kRank>& strides;

  SKUD_INLINE Index RowAt(const Array<Index, kRank>& at) const {
    return Dot<kRank - 1>(at, strides);
  }
  SKUD_INLINE Index Position(Index row, Index column) const {
    return row + column * S::Step(strides[kRank - 1]);
  }
  SKUD_INLINE auto At(Index row, Index column) const { return span.data[Position(row, column)]; }

  template <int kLanes>
  SKUD_INLINE bool Reaches(Index row, Index column) const {
    return S::template Reaches<kLanes>(span, Position(row, column));
  }

  template <typename B>
  SKUD_INLINE void Load(Index row, Index column, B& batch) const {
    batch.Load(span.data + Position(row, column), strides[kRank - 1]);
  }
};

}  // namespace skud::device
