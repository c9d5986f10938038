#pragma once

#include "kernels/chain/cpu/then.simd.h"
#include "kernels/common/portable/window.cuh"
#include "kernels/gemm/cpu/panel_form.simd.h"

namespace skud::simd {

// Convolution in which each channel has a filter of its own. Vectors lie along the channels, and
// the weights are panels whose columns are the channels.
//
// A unit is kChunk channels of one row of the output. It takes kPixels neighbours at a time. If the
// window is kTaps wide and moves by kStride, an input that they share is loaded once. With no
// kTaps, it may have any width.
template <typename T, int kPixels, int kTaps, int kStride, typename Then>
class Depthwise {
 public:
  static constexpr I64 kChunk = 256;

  static SKUD_FORCED void Run(const auto& a, I64 begin, I64 end, void* scratch) {
    const Window height = Window::Of(a.height);
    const Window width = Window::Of(a.width);
    const I64 chunks = CeilDiv(a.channels, kChunk);
    F32* const sums = static_cast<F32*>(scratch);
    for (I64 unit = begin; unit < end; ++unit) {
      const I64 line = unit / chunks;
      const I64 first = unit % chunks * kChunk;
      const I64 channels = Min(kChunk, a.channels - first);
      const I64 pitch = CeilDiv(channels, kCount) * kCount;
      const I64 whole = a.x_strides[3] == 1 ? channels / kCount * kCount : 0;
      for (I64 column = 0; column < width.output; column += kPixels) {
        const Place place{a.x + line / height.output * a.x_strides[0], line % height.output, column,
                          pitch};
        const bool is_inside = width.Has(width.At(column, 0)) &&
                               width.Has(width.At(column + kPixels - 1, width.size - 1));
        if (is_inside) {
          Convolve<true, true>(a, place, first, whole, sums);
        } else {
          Convolve<false, true>(a, place, first, whole, sums);
        }
        if (whole < channels)
          Convolve<false, false>(a, place, first + whole, channels - whole, sums + whole);
        FinishPatch<Then>(a, sums, pitch,
                          {line * width.output + column, Min<I64>(kPixels, width.output - column),
                           first, channels});
      }
    }
  }

 private:
  using V = Vec<F32>;
  using Form = PanelForm<T>;

  static constexpr int kCount = kLanes<V>;

  struct Place {
    const T* image;
    I64 row;  // Of the output.
    I64 column;
    I64 pitch;  // Of the sums.
  };

  template <bool kIsInside, bool kIsWhole>
  static SKUD_APART void Convolve(const auto& a, const Place& place, I64 first, I64 channels,
                                  F32* sums) {
    const Window height = Window::Of(a.height);
    const Window width = Window::Of(a.width);
    const I64 row_stride = a.x_strides[1];
    const I64 stride = a.x_strides[2];
    const I64 step = kIsWhole ? 1 : a.x_strides[3];
    const I64 left = width.At(place.column, 0);
    const I64 panel_size = Form::ElementsOf(height.size * width.size);
    const auto [image, row, column, pitch] = place;
    const T* const all_weights = a.weights;
    for (I64 c = 0; c < channels; c += kCount) {
      const U64 channel = first + c;
      const T* const panel = all_weights + channel / Form::kColumns * panel_size;
      V totals[kPixels] = {};
      SKUD_ROLLED
      for (I64 i = 0; i < height.size; ++i) {
        if (!height.Has(height.At(row, i))) continue;
        const T* from = image + height.At(row, i) * row_stride + left * stride + channel * step;
        const auto load = [&](const T* at) SKUD_LAMBDA {
          return Widened<T>(
              LoadSome<kCount>(at, step, kIsWhole ? kCount : Min<I64>(channels - c, kCount)));
        };
        const auto weight = [&](I64 j) SKUD_LAMBDA {
          return Form::Read(panel, i * width.size + j, channel % Form::kColumns);
        };
        if constexpr (kTaps > 0 && kIsWhole) {
          V weights[kTaps];
          SKUD_UNROLLED
          for (int j = 0; j < kTaps; ++j) weights[j] = weight(j);
          SKUD_UNROLLED
          for (int at = 0; at < (kPixels - 1) * kStride + kTaps; ++at, from += stride) {
            if (!kIsInside && static_cast<U64>(left + at) >= static_cast<U64>(width.input))
              continue;
            const V x = load(from);
            SKUD_UNROLLED
            for (int p = 0; p < kPixels; ++p) {
              if (at >= p * kStride && at < p * kStride + kTaps)
                AddProduct(x, weights[at - p * kStride], totals[p]);
            }
          }
        } else {
          for (I64 j = 0; j < width.size; ++j) {
            const V factor = weight(j);
            SKUD_UNROLLED
            for (int p = 0; p < kPixels; ++p) {
              const I64 at = p * width.stride + j * width.dilation;
              if (kIsInside || width.Has(left + at))
                AddProduct(load(from + at * stride), factor, totals[p]);
            }
          }
        }
      }
      SKUD_UNROLLED
      for (int p = 0; p < kPixels; ++p) Store(sums + p * pitch + c, totals[p]);
    }
  }
};

}  // namespace skud::simd
