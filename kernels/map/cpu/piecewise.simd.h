#pragma once

#include "kernels/common/portable/edge.cuh"
#include "kernels/map/cpu/map.simd.h"

// Copies whose rows are made of pieces, each a run of an input or of the scalar. Their outputs'
// rows are contiguous, and their tasks are as in map.simd.h. kStep is the input's along a row.

namespace skud::simd {

template <typename T>
SKUD_FORCED void FillRun(Writer& writer, T* to, I64 count, T value) {
  CopyRun(writer, to, count, Input<T, 0>{&value, 0, 0});
}

// Pads and rolls. `axes` has each dim's shift and length, innermost first.
template <int kStep, Edge kInnerEdge, Edge... kOuterEdges, typename Arguments>
SKUD_FORCED void MapRemapped(const Arguments& a, I64 begin, I64 end) {
  using T = decltype(ValueOf(a.scalar));
  static constexpr Edge kEdges[] = {kInnerEdge, kOuterEdges...};
  Writer through;
  Writer writer(a.streams != 0);
  ForEachRunOfTasks(a, begin, end, [&](const auto& row, I64 column, I64 count) SKUD_LAMBDA {
    I64 position = 0;
    bool live = true;
    SKUD_UNROLLED
    for (int d = 1; d <= static_cast<int>(sizeof...(kOuterEdges)); ++d) {
      const Source<I64> source = Resolve(kEdges[d], row.at(d) + a.axes[d][0], a.axes[d][1]);
      position += source.at * a.nest[d][2];
      live = live && source.live;
    }
    const Input<T, kStep> input{a.in + position, a.nest[0][2], a.ahead[0]};
    const I64 length = a.axes[0][1];
    T* to = a.out + row.position(0) + column;
    if (!live) return FillRun(writer, to, count, a.scalar);
    I64 at = column + a.axes[0][0];
    if constexpr (kInnerEdge == Edge::kNone) return CopyRun(writer, to, count, input.From(at));

    // A short row asks the writer once for all its three pieces.
    const bool is_short = count * kSize<T> < Writer::kLongBytes;
    if (is_short) to = writer.Stage(to, count);
    Writer& pieces = is_short ? through : writer;
    const auto beyond = [&](I64 run) SKUD_LAMBDA {
      if constexpr (kInnerEdge == Edge::kConstant) {
        FillRun(pieces, to, run, a.scalar);
      } else if constexpr (kInnerEdge == Edge::kWrap) {
        CopyRun(pieces, to, run, input.From(Resolve(kInnerEdge, at, length).at));
      } else {
        WriteEach(pieces, to, run, [&](I64 i) SKUD_LAMBDA {
          return *input.From(Resolve(kInnerEdge, at + i, length).at).first;
        });
      }
    };
    const auto pass = [&](I64 run) SKUD_LAMBDA {
      to += run;
      at += run;
      count -= run;
    };
    if (const I64 before = Min(count, -at); before > 0) {
      beyond(before);
      pass(before);
    }
    if (const I64 within = Min(count, length - at); within > 0) {
      CopyRun(pieces, to, within, input.From(at));
      pass(within);
    }
    if (count > 0) beyond(count);
  });
}

// triu and tril. `band` has the first and the last diagonal that is kept.
template <int kStep, typename Arguments>
SKUD_FORCED void MapTriangle(const Arguments& a, I64 begin, I64 end) {
  using T = decltype(ValueOf(a.scalar));
  Writer writer(a.streams != 0);
  ForEachRunOfTasks(a, begin, end, [&](const auto& row, I64 column, I64 count) SKUD_LAMBDA {
    for (const I64 last = column + count; column < last;) {
      const Source<I64> band = ResolveBand(row.at(1), column, a.band[0], a.band[1]);
      const I64 run = Min(last - column, band.run);
      T* const to = a.out + row.position(0) + column;
      if (band.live) {
        CopyRun(writer, to, run, Operand<0, kStep, T>{a.in}.At(a, row, column));
      } else {
        FillRun(writer, to, run, a.scalar);
      }
      column += run;
    }
  });
}

// Copies `rows` runs of `bytes`, each by moves of the largest size that fits, of which the last
// may overlap.
template <I64 kMoved>
SKUD_FORCED void CopyShortRuns(U8* to, I64 to_pitch, const U8* from, I64 from_pitch, I64 bytes,
                               I64 rows) {
  if constexpr (kMoved > 1) {
    if (bytes < kMoved)
      return CopyShortRuns<kMoved / 2>(to, to_pitch, from, from_pitch, bytes, rows);
  }
  const I64 last = bytes - kMoved;
  if (last == 0) {
    _Pragma("GCC unroll 4") for (; rows > 0; --rows, to += to_pitch, from += from_pitch)
        __builtin_memcpy(to, from, kMoved);
    return;
  }
  for (; rows > 0; --rows, to += to_pitch, from += from_pitch) {
    __builtin_memcpy(to, from, kMoved);
    for (I64 at = kMoved; kMoved == kBytes && at < last; at += kMoved)
      __builtin_memcpy(to + at, from + at, kMoved);
    __builtin_memcpy(to + last, from + last, kMoved);
  }
}

// A concat along short rows takes as many at a time as the first cache holds, a piece after
// another. A task has the rows that begin among its elements.
template <int kRank, typename Arguments>
SKUD_APART void MapShortPieces(const Arguments& a, I64 begin, I64 end) {
  using T = decltype(ValueOf(a.scalar));
  constexpr I64 kBlockBytes = 4096;
  const I64 length = a.nest[0][0];
  const I64 last = CeilDiv(Min(end * a.grain, a.count), length);
  // With very many pieces, a launch writes only a part of each row.
  const I64 pitch = a.nest[1][1];
  const bool streams = a.streams != 0 && pitch == length;
  alignas(kLineBytes) T block[kBlockBytes / kSize<T>];
  Writer writer(streams);
  for (I64 first = CeilDiv(begin * a.grain, length); first < last;) {
    const Odometer<1> row(a.nest, 1, first);
    const I64 rows =
        Min(Min(last - first, a.nest[1][0] - row.at(1)), kBlockBytes / kSize<T> / length);
    T* const out = a.out + row.position(0);
    T* const to = streams ? block : out;
    for (I64 p = 0, column = 0; column < length; column = a.pieces[p++][0]) {
      const I64* const strides = a.pieces[p] + 2;
      const I64 width = a.pieces[p][0] - column;
      const T* from = a.in[p] + column * strides[0];
      SKUD_UNROLLED
      for (int d = 1; d < kRank; ++d) from += row.at(d) * strides[d];
      const I64 run = strides[0] == 1 ? width : 1;
      for (I64 byte = 0; strides[1] == width && byte < rows * width * kSize<T>; byte += kLineBytes)
        Prefetch(from, rows * width * kSize<T> + byte);
      for (I64 i = 0; i < width; i += run) {
        CopyShortRuns<kBytes>(reinterpret_cast<U8*>(to + column + i), pitch * kSize<T>,
                              reinterpret_cast<const U8*>(from + i * strides[0]),
                              strides[1] * kSize<T>, run * kSize<T>, rows);
      }
    }
    if (streams) CopyRun(writer, out, rows * length, Input<T, 1>{block, 1, 0});
    first += rows;
  }
}

// A concat along dim kDim of kRank. `pieces` has, for each of `in`, the coordinate at which it
// ends, how far ahead to prefetch, and its strides.
template <int kStep, int kRank, int kDim, typename Arguments>
SKUD_FORCED void MapPieces(const Arguments& a, I64 begin, I64 end) {
  using T = decltype(ValueOf(a.scalar));
  if constexpr (kDim == 0 && kRank > 1) {
    if (a.nest[0][0] * kSize<T> < Writer::kLongBytes) return MapShortPieces<kRank>(a, begin, end);
  }
  Writer writer(a.streams != 0);
  int p = 0;
  ForEachRunOfTasks(a, begin, end, [&](const auto& row, I64 column, I64 count) SKUD_LAMBDA {
    for (const I64 last = column + count; column < last;) {
      const I64 along = kDim == 0 ? column : row.at(kDim);
      if (p > 0 && along < a.pieces[p - 1][0]) p = 0;
      while (along >= a.pieces[p][0]) ++p;
      const I64* const strides = a.pieces[p] + 2;
      I64 position = column * strides[0];
      SKUD_UNROLLED
      for (int d = 1; d < kRank; ++d) position += row.at(d) * strides[d];
      const I64 run = (kDim == 0 ? Min(last, a.pieces[p][0]) : last) - column;
      CopyRun(writer, a.out + row.position(0) + column, run,
              Input<T, kStep>{a.in[p] + position, strides[0], a.pieces[p][1]});
      column += run;
    }
  });
}

// index_select and embedding: a whole row has one index. The nest's third tensor is `indices`. The
// row that is `ahead` rows on is prefetched.
template <int kStep, typename Arguments>
SKUD_FORCED void MapSelected(const Arguments& a, I64 begin, I64 end) {
  using T = decltype(ValueOf(a.scalar));
  Writer writer(a.streams != 0);
  ForEachRunOfTasks(a, begin, end, [&](const auto& row, I64 column, I64 count) SKUD_LAMBDA {
    T* const to = a.out + row.position(0) + column;
    const I64 index = a.indices[row.position(2)];
    if (!IsWithin(index, a.index_limit)) return FillRun(writer, to, count, a.scalar);
    const I64 rows = Min(a.ahead[0], a.nest[1][0] - 1 - row.at(1));
    const I64 later = a.indices[row.position(2) + rows * a.nest[1][3]];
    const I64 ahead = ((later - index) * a.index_stride + rows * a.nest[1][2]) * kSize<T>;
    const T* const first = a.in + row.position(1) + index * a.index_stride;
    CopyRun(writer, to, count, Input<T, kStep>{first, a.nest[0][2], ahead}.From(column));
  });
}

// Each element has an index of its own.
template <typename Arguments>
SKUD_FORCED void MapGathered(const Arguments& a, I64 begin, I64 end) {
  Writer writer(a.streams != 0);
  const I64 step = a.nest[0][2];
  const I64 index_step = a.nest[0][3];
  const I64 limit = a.index_limit;
  const I64 stride = a.index_stride;
  const auto zero = a.scalar;
  ForEachRunOfTasks(a, begin, end, [&](const auto& row, I64 column, I64 count) SKUD_LAMBDA {
    const auto* const in = a.in + row.position(1) + column * step;
    const auto* const indices = a.indices + row.position(2) + column * index_step;
    WriteEach(writer, a.out + row.position(0) + column, count, [&](I64 i) SKUD_LAMBDA {
      const I64 index = indices[i * index_step];
      return IsWithin(index, limit) ? in[i * step + index * stride] : zero;
    });
  });
}

// A roll of all the elements. The nest is the input's, and its first tensor counts them in order.
template <int kStep, typename Arguments>
SKUD_FORCED void MapRotated(const Arguments& a, I64 begin, I64 end) {
  using T = decltype(ValueOf(a.scalar));
  Writer writer(a.streams != 0);
  ForEachRunOfTasks(a, begin, end, [&](const auto& row, I64 column, I64 count) SKUD_LAMBDA {
    for (const I64 last = column + count; column < last;) {
      I64 place = row.position(0) + column - a.rotation;
      if (place < 0) place += a.count;
      const I64 run = Min(last - column, a.count - place);
      CopyRun(writer, a.out + place, run, Operand<0, kStep, T>{a.in}.At(a, row, column));
      column += run;
    }
  });
}

// Packs half bytes. The nest is the input's, in half bytes from `first_nibble`. `grain` is even.
template <typename Arguments>
SKUD_FORCED void MapNibbles(const Arguments& a, I64 begin, I64 end) {
  ForEachRunOfTasks(a, begin, end, [&](const auto& row, I64 column, I64 count) SKUD_LAMBDA {
    for (I64 i = column; i < column + count; ++i) {
      const I64 from = a.first_nibble + row.position(1) + i * a.nest[0][2];
      const int nibble = a.in[from >> 1] >> (from & 1) * 4 & 15;
      U8& byte = a.out[(row.position(0) + i) >> 1];
      byte = static_cast<U8>(((row.position(0) + i) & 1) == 0 ? nibble : byte | nibble << 4);
    }
  });
}

}  // namespace skud::simd
