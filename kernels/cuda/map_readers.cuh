#pragma once

#include "kernels/cuda/vector.cuh"
#include "kernels/portable/edge.cuh"
#include "kernels/portable/elementwise.cuh"

// A reader gives a map its values. It has:
//
//   Row RowAt(coordinates)                   what the outer coordinates settle
//   T At(row, column)                        one element
//   bool Fetch(row, column, wanted, batch)   starts to load a vector, or declines; only if kFetches
//   Vec Finish(batch)                        that vector
//
// Conditions are joined with & and |, since && and || would become branches that split a warp.

namespace skud::device {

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

// One input of an affine map.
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

// Stands for the inputs that a function of fewer than three lacks.
struct NoInput {
  template <int kLanes>
  struct Batch {
    SKUD_INLINE Array<Nothing, kLanes> Value() const { return {}; }
  };

  SKUD_INLINE int RowAt(const auto& /*at*/) const { return 0; }
  SKUD_INLINE Nothing At(I64 /*row*/, I64 /*column*/) const { return {}; }
  template <int kLanes>
  SKUD_INLINE bool Reaches(I64 /*row*/, I64 /*column*/) const {
    return true;
  }
  SKUD_INLINE void Load(I64 /*row*/, I64 /*column*/, auto& /*batch*/) const {}
};

template <typename F, typename T, typename Index, typename Scalar, typename A = NoInput,
          typename B = NoInput, typename C = NoInput>
struct AffineReader {
  static constexpr bool kFetches = true;

  struct Row {
    Index a, b, c;
  };

  template <int kLanes>
  struct Batch {
    typename A::template Batch<kLanes> a;
    typename B::template Batch<kLanes> b;
    typename C::template Batch<kLanes> c;
  };

  Scalar scalar;
  A a;
  B b;
  C c;

  SKUD_INLINE Row RowAt(const auto& at) const { return {a.RowAt(at), b.RowAt(at), c.RowAt(at)}; }

  SKUD_INLINE T At(Row row, Index column) const {
    return F::Apply(scalar, a.At(row.a, column), b.At(row.b, column), c.At(row.c, column));
  }

  template <bool kSeamless, int kLanes>
  SKUD_INLINE bool Fetch(Row row, Index column, bool wanted, Batch<kLanes>& batch) const {
    const bool a_reaches = a.template Reaches<kLanes>(row.a, column);
    const bool b_reaches = b.template Reaches<kLanes>(row.b, column);
    const bool c_reaches = c.template Reaches<kLanes>(row.c, column);
    if (!(wanted & a_reaches & b_reaches & c_reaches)) return false;
    a.Load(row.a, column, batch.a);
    b.Load(row.b, column, batch.b);
    c.Load(row.c, column, batch.c);
    return true;
  }

  template <int kLanes>
  SKUD_INLINE Vec<T, kLanes> Finish(const Batch<kLanes>& batch) const {
    const auto x = batch.a.Value();
    if constexpr (kIsSame<F, Copy>) {
      return x;
    } else {
      const auto y = batch.b.Value();
      const auto z = batch.c.Value();
      return Vec<T, kLanes>::Generate([&](int j) { return F::Apply(scalar, x[j], y[j], z[j]); });
    }
  }
};

// Where one output element of a piecewise copy comes from.
template <typename T, typename Index>
struct Spot {
  const Span<T*>& span;
  Index position;
  Index stride;
  Index run;  // As in Source.
  bool live;
};

// Copies what a finder points to, and the scalar where it points to nothing. What the scalar
// replaces is never read.
template <typename S, typename Index, typename Finder>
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

// gather, index_select and embedding. An index that is out of range reads nothing.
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

  SKUD_INLINE Row RowAt(const Array<Index, kRank>& at) const {
    return {input.RowAt(at), indices.RowAt(at)};
  }

  SKUD_INLINE Spot<typename S::Element, Index> Find(Row row, Index column) const {
    const I64 index = indices.At(row.index_position, column);
    const bool live = IsWithin(index, limit);
    const Index start = row.position + (live ? static_cast<Index>(index) : 0) * stride;
    return {input.span, input.Position(start, column), input.strides[kRank - 1], kLongRun, live};
  }
};

// For a reader whose neighbouring lanes have nothing in common.
template <typename Reader>
struct ByLane : Reader {
  static constexpr bool kFetches = false;
};

// Reads an input in its own row-major order, from element `rotation` on and round again. With
// kNibbles its elements are half bytes, and each output byte packs two.
template <typename T, typename Index, int kRank, bool kNibbles>
struct UnravelReader {
  using Row = Nothing;
  static constexpr bool kFetches = false;

  const T* data;
  const Array<Index, kRank>& strides;
  const Array<Divisor<Index>, kRank>& extents;
  Index count;
  Index rotation;
  Index first_nibble;

  SKUD_INLINE Row RowAt(const auto& /*at*/) const { return {}; }

  SKUD_INLINE Index Position(Index index) const {
    return Dot<kRank>(Unravel<kRank>(index, extents), strides);
  }

  SKUD_INLINE int Nibble(Index index) const {
    if (index >= count) return 0;
    const Index position = first_nibble + Position(index);
    return data[position >> 1] >> (position & 1) * 4 & 15;
  }

  SKUD_INLINE T At(Row /*row*/, Index column) const {
    if constexpr (kNibbles) {
      return static_cast<T>(Nibble(2 * column) | Nibble(2 * column + 1) << 4);
    } else {
      return data[Position(Resolve(Edge::kWrap, column + rotation, count).at)];
    }
  }
};

}  // namespace skud::device
