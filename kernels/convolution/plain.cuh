#pragma once

#include "kernels/chain/then.cuh"
#include "kernels/common/portable/plain.cuh"
#include "kernels/common/portable/window.cuh"

namespace skud::portable {

// Calls visit(tap's row, tap's column, pixel) for each pixel under the window of an output's pixel.
SKUD_INLINE void ForEachPixelUnder(const auto& a, I64 pixel, auto visit) {
  const Window height = Window::Of(a.height);
  const Window width = Window::Of(a.width);
  const auto* const image = a.x + pixel / width.output / height.output * a.x_strides[0];
  const auto first_tap = [](const Window& window, I64 out) {
    return Max<I64>(window.dilation - 1 - window.At(out, 0), 0) / window.dilation;
  };
  const I64 row = pixel / width.output % height.output;
  const I64 column = pixel % width.output;
  for (I64 i = first_tap(height, row); i < height.size && height.Has(height.At(row, i)); ++i) {
    for (I64 j = first_tap(width, column); j < width.size && width.Has(width.At(column, j)); ++j)
      visit(i, j,
            image + height.At(row, i) * a.x_strides[1] + width.At(column, j) * a.x_strides[2]);
  }
}

template <typename Then>
SKUD_INLINE void ConvolveElement(const auto& a, I64 element) {
  const I64 filter = element % a.filters;
  const I64 channels = a.channels / a.groups;
  const I64 first = filter / (a.filters / a.groups) * channels;
  LongSum sum;
  ForEachPixelUnder(a, element / a.filters, [&](I64 i, I64 j, const auto* pixel) {
    const auto* const weights =
        a.w + filter * a.w_strides[0] + i * a.w_strides[1] + j * a.w_strides[2];
    for (I64 c = 0; c < channels; ++c)
      sum.Add(Widen(pixel[(first + c) * a.x_strides[3]]) * Widen(weights[c * a.w_strides[3]]));
  });
  a.out[element] = ThenOperands<Then>(a.then_data, a.then_numbers)
                       .Finish(sum.Total(), element / a.filters, filter);
}

template <bool kAverages>
SKUD_INLINE void PoolElement(const auto& a, I64 element) {
  LongSum sum;
  F32 largest = math::Lowest<F32>();
  ForEachPixelUnder(a, element / a.channels, [&](I64 /*i*/, I64 /*j*/, const auto* pixel) {
    const F32 value = Widen(pixel[element % a.channels * a.x_strides[3]]);
    sum.Add(value);
    largest = math::Larger(largest, value);
  });
  const auto area = static_cast<F32>(Window::Of(a.height).size * Window::Of(a.width).size);
  StoreRounded(a.out + element, kAverages ? sum.Total() / area : largest);
}

}  // namespace skud::portable
