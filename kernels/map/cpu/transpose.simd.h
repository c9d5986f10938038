#pragma once

#include "kernels/common/cpu/lookahead.simd.h"
#include "kernels/common/cpu/nest.simd.h"
#include "kernels/common/cpu/square.simd.h"

// A copy whose input has `rows` rows of `columns` contiguous elements, and whose output has them as
// columns. A task is one tile. The nest's tensors are the output, the input, and the tile's first
// row and column.

namespace skud::simd {

// Reads no more than `rows` by `columns`, and writes a whole square.
template <typename T>
SKUD_APART void TransposeCorner(const T* from, I64 from_stride, I64 rows, I64 columns, T* to,
                                I64 to_stride) {
  constexpr int kSide = kBytes / kSize<T>;
  Stored<T, kSide> square[kSide];
  SKUD_ROLLED
  for (I64 i = 0; i < kSide; ++i)
    square[i] = LoadSome<kSide>(from + Min(i, rows - 1) * from_stride, 1, columns);
  TransposeSquare(reinterpret_cast<const T*>(square), kSide, to, to_stride);
}

// Copies bytes [low, high) of a row, and with `streams` the whole lines among them around the
// caches.
SKUD_FORCED void CopyBytes(U8* to, const U8* from, I64 low, I64 high, bool streams) {
  using V = Vec<U8>;
  const auto cached = [&](I64 stop) SKUD_LAMBDA {
    for (; low + kBytes <= stop; low += kBytes) Store(to + low, Load<V>(from + low));
    if (low < stop) StorePart(to + low, Load<V>(from + low), stop - low);
    low = stop;
  };
  if (streams) {
    cached(Min(high, low + (-BitCast<I64>(to + low) & (kLineBytes - 1))));
    for (const I64 stop = low + ((high - low) & -kLineBytes); low < stop; low += kBytes)
      Stream(to + low, Load<V>(from + low));
  }
  cached(high);
}

// Each strip of a tile's columns is transposed into scratch memory, and leaves it as long runs. If
// those are streamed and may start inside a cache line, both their ends move up to the next, so a
// tile also reads the first rows of the one below. `keeps_lines` says that the output's strides are
// whole lines.
template <typename T, typename Arguments>
SKUD_FORCED void Transpose(const Arguments& a, I64 begin, I64 end, void* scratch) {
  constexpr I64 kSide = kBytes / kSize<T>;
  T* const strip = static_cast<T*>(scratch);
  const I64 pitch = a.tile_rows + 3 * kLineBytes / kSize<T>;
  const bool is_aligned = a.keeps_lines != 0 && BitCast<I64>(a.out) % kLineBytes == 0;
  const bool streams = a.streams != 0;
  const I64 overlap = streams && !is_aligned ? kLineBytes / kSize<T> : 0;
  // A square may skip the strip if it has few rows, which can be written as they are.
  const bool is_direct = kSide <= 16 && (!streams || (is_aligned && kBytes == kLineBytes));
  const auto rows_of = [&](const Odometer<4>& tile) SKUD_LAMBDA {
    return Min(a.tile_rows + overlap, a.rows - tile.position(2));
  };
  const auto columns_of = [&](const Odometer<4>& tile) SKUD_LAMBDA {
    return Min(a.tile_columns, a.columns - tile.position(3));
  };
  Odometer<4> next(a.nest, 0, begin);
  for (I64 task = begin; task < end; ++task) {
    T* const out = a.out + next.position(0);
    const T* const in = a.in + next.position(1);
    const I64 rows = rows_of(next);
    const I64 columns = columns_of(next);
    const bool is_first = next.position(2) == 0;
    next.Next();
    const I64 direct_rows = is_direct ? rows / kSide * kSide : 0;
    Lookahead lookahead(
        a.in + next.position(1), a.prefetches * rows_of(next), columns_of(next) * kSize<T>,
        a.in_stride * kSize<T>,
        (direct_rows < rows ? columns : 0) + CeilDiv(columns, kSide) * CeilDiv(rows, kSide));
    for (I64 c = 0; c < columns; c += kSide) {
      const I64 width = Min(columns - c, kSide);
      const I64 done = width == kSide ? direct_rows : 0;
      for (I64 r = 0; r < rows; r += kSide) {
        const T* const from = in + r * a.in_stride + c;
        if (r < done) {
          TransposeSquare(from, a.in_stride, out + c * a.out_stride + r, a.out_stride, streams);
        } else if (width == kSide && r + kSide <= rows) {
          TransposeSquare(from, a.in_stride, strip + r, pitch);
        } else {
          TransposeCorner(from, a.in_stride, Min(rows - r, kSide), width, strip + r, pitch);
        }
        lookahead.Step();
      }
      for (I64 i = 0; i < width && done < rows; ++i) {
        T* const to = out + (c + i) * a.out_stride;
        const I64 shift = overlap > 0 ? -BitCast<I64>(to) & (kLineBytes - 1) : 0;
        const I64 high = Min(rows * kSize<T>, a.tile_rows * kSize<T> + shift);
        CopyBytes(reinterpret_cast<U8*>(to), reinterpret_cast<const U8*>(strip + i * pitch),
                  Max(done * kSize<T>, is_first ? 0 : Min(shift, high)), high, streams);
        lookahead.Step();
      }
    }
  }
  FinishStreaming();
}

}  // namespace skud::simd
