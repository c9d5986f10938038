#pragma once

#include "kernels/common/cuda/alarm.cuh"
#include "kernels/common/portable/edge.cuh"
#include "kernels/map/cuda/piecewise_reader.cuh"

// The SpotFinders of the piecewise copies.

namespace skud::device {

// Pads and rolls. Each axis is a shift and a length.
template <typename S, typename Index, Edge... kEdges>
struct RemapFinder {
  static constexpr int kRank = sizeof...(kEdges);

  struct Row {
    Index position;
    bool live;
  };

  Input<S, Index, kRank> input;
  const Array<Array<Index, 2>, kRank>& axes;

  SKUD_INLINE Source<Index> Along(int d, Index coordinate) const {
    constexpr Edge kAll[] = {kEdges...};
    return kAll[d] == Edge::kNone ? Resolve<Index>(Edge::kNone, coordinate, 0)
                                  : Resolve(kAll[d], coordinate + axes[d][0], axes[d][1]);
  }

  SKUD_INLINE Row RowAt(const Array<Index, kRank>& at) const {
    Row row{0, true};
    SKUD_UNROLL
    for (int d = 0; d < kRank - 1; ++d) {
      const Source<Index> source = Along(d, at[d]);
      row.position += source.at * input.strides[d];
      row.live &= source.live;
    }
    return row;
  }

  SKUD_INLINE Spot<typename S::Element, Index> Find(Row row, Index column) const {
    const Source<Index> source = Along(kRank - 1, column);
    return {input.span, input.Position(row.position, source.at), input.strides[kRank - 1],
            row.live ? source.run : kLongRun, static_cast<bool>(row.live & source.live)};
  }
};

// triu and tril. The band is the lowest diagonal kept, and the highest.
template <typename S, typename Index, int kRank>
struct TriangleFinder {
  struct Row {
    Index position;
    Index number;
  };

  Input<S, Index, kRank> input;
  const Array<Index, 2>& band;

  SKUD_INLINE Row RowAt(const Array<Index, kRank>& at) const {
    return {input.RowAt(at), at[kRank - 2]};
  }

  SKUD_INLINE Spot<typename S::Element, Index> Find(Row row, Index column) const {
    const Source<Index> source = ResolveBand(row.number, column, band[0], band[1]);
    return {input.span, input.Position(row.position, column), input.strides[kRank - 1], source.run,
            source.live};
  }
};

// concat, along kDim. kCapacity is a power of two, and the last piece is repeated to fill it.
template <typename S, typename Index, int kRank, int kDim, int kCapacity>
struct PieceFinder {
  using Row = Array<Index, kRank>;

  const Array<Span<typename S::Element*>, kCapacity>& spans;
  const Array<Array<Index, kRank>, kCapacity>& strides;
  const Array<Index, kCapacity>& ends;

  SKUD_INLINE Row RowAt(const Row& at) const { return at; }

  SKUD_INLINE Spot<typename S::Element, Index> Find(Row at, Index column) const {
    at[kRank - 1] = column;
    int piece = 0;
    SKUD_UNROLL
    for (int half = kCapacity / 2; half > 0; half /= 2) {
      if (at[kDim] >= ends[piece + half - 1]) piece += half;
    }
    const Input<S, Index, kRank> input{spans[piece], strides[piece]};
    return {input.span, input.Position(input.RowAt(at), column), input.strides[kRank - 1],
            kDim == kRank - 1 ? ends[piece] - column : kLongRun, true};
  }
};

// gather, index_select and embedding. An index that is out of range reads nothing. The alarm is
// raised last, since a store among the loads would keep them from being issued together.
template <typename S, typename Index, int kRank, typename Indices>
struct IndexFinder {
  struct Row {
    Index position;
    Index index_position;
  };

  Input<S, Index, kRank> input;
  Input<Indices, Index, kRank> indices;
  Index stride;
  I64 limit;
  I64 alarm;
  mutable bool has_missed = false;

  SKUD_INLINE ~IndexFinder() {
    if (has_missed) RaiseAlarm(alarm);
  }

  SKUD_INLINE Row RowAt(const Array<Index, kRank>& at) const {
    return {input.RowAt(at), indices.RowAt(at)};
  }

  SKUD_INLINE Spot<typename S::Element, Index> Find(Row row, Index column) const {
    const I64 index = indices.At(row.index_position, column);
    const bool live = IsWithin(index, limit);
    has_missed |= !live;
    const Index start = row.position + (live ? static_cast<Index>(index) : 0) * stride;
    return {input.span, input.Position(start, column), input.strides[kRank - 1], kLongRun, live};
  }
};

}  // namespace skud::device
