#pragma once

#include "kernels/common/cpu/functions.simd.h"
#include "kernels/common/portable/bank.cuh"
#include "kernels/common/portable/window.cuh"

namespace skud::simd {

// The largest or the mean of some rows and columns of an image, for kVectors of channels, of which
// the last has `some` lanes.
template <bool kAverages, int kVectors, typename T>
SKUD_FORCED void PoolWindow(const T* corner, const I64 (&strides)[3], I64 rows, I64 columns,
                            I64 some, F32 area, T* out) {
  using V = Vec<F32>;
  constexpr int kCount = kLanes<V>;
  constexpr int kTermsPerBanking = 64;
  V totals[kVectors] = {};
  V recent[kVectors];
  SKUD_UNROLLED
  for (V& one : recent) one = Splat<V>(kAverages ? 0 : math::Lowest<F32>());
  for (I64 i = 0, terms = 0; i < rows; ++i) {
    for (I64 j = 0; j < columns; ++j) {
      const T* const pixel = corner + i * strides[0] + j * strides[1];
      const bool banks = kAverages && ++terms % kTermsPerBanking == 0;
      SKUD_UNROLLED
      for (int v = 0; v < kVectors; ++v) {
        const V x = Widened<T>(kVectors > 1 ? Load<Stored<T, kCount>>(pixel + v * kCount)
                                            : LoadSome<kCount>(pixel, strides[2], some));
        recent[v] = kAverages ? recent[v] + x : math::Larger(recent[v], x);
        if (banks) Bank(totals[v], recent[v]);
      }
    }
  }
  SKUD_UNROLLED
  for (int v = 0; v < kVectors; ++v)
    StoreSome(out + v * kCount, 1,
              Narrowed<T>(kAverages ? (totals[v] + recent[v]) / area : recent[v]), some);
}

// A unit is `chunk` channels of one row of the output.
template <bool kAverages>
SKUD_FORCED void Pool(const auto& a, I64 begin, I64 end) {
  constexpr int kCount = kLanes<Vec<F32>>;
  const Window height = Window::Of(a.height);
  const Window width = Window::Of(a.width);
  const I64 strides[] = {a.x_strides[1], a.x_strides[2], a.x_strides[3]};
  const I64 chunks = CeilDiv(a.channels, a.chunk);
  const auto area = static_cast<F32>(height.size * width.size);
  for (I64 unit = begin; unit < end; ++unit) {
    const I64 line = unit / chunks;
    const I64 last = Min((unit % chunks + 1) * a.chunk, a.channels);
    const I64 top = Max<I64>(height.At(line % height.output, 0), 0);
    const I64 rows = Min(height.At(line % height.output, height.size), height.input) - top;
    const auto* const row = a.x + line / height.output * a.x_strides[0] + top * strides[0];
    const I64 first = unit % chunks * a.chunk;
    for (I64 column = 0; column < width.output; ++column) {
      const I64 left = Max<I64>(width.At(column, 0), 0);
      const I64 columns = Min(width.At(column, width.size), width.input) - left;
      auto* const out = a.out + (line * width.output + column) * a.channels;
      I64 c = first;
      for (; strides[2] == 1 && c + 4 * kCount <= last; c += 4 * kCount)
        PoolWindow<kAverages, 4>(row + left * strides[1] + c, strides, rows, columns, kCount, area,
                                 out + c);
      for (; c < last; c += kCount)
        PoolWindow<kAverages, 1>(row + left * strides[1] + c * strides[2], strides, rows, columns,
                                 Min<I64>(last - c, kCount), area, out + c);
    }
  }
}

}  // namespace skud::simd
