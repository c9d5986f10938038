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
      Place place{a.x + line / height.output * a.x_strides[0], 0, height.size};
      const I64 row = line % height.output;
      while (place.first_tap < place.end_tap && height.At(row, place.first_tap) < 0)
        ++place.first_tap;
      while (place.first_tap < place.end_tap && height.At(row, place.end_tap - 1) >= height.input)
        --place.end_tap;
      place.top = height.At(row, place.first_tap);
      const auto keep = [&](I64 skipped) SKUD_LAMBDA {
        return [to = sums + skipped, pitch]() SKUD_LAMBDA {
          return [=](int pixel, int vector, V sum)
                     SKUD_LAMBDA { Store(to + pixel * pitch + vector * kCount, sum); };
        };
      };
      for (I64 column = 0; column < width.output; column += kPixels) {
        const Patch patch{line * width.output + column, Min<I64>(kPixels, width.output - column),
                          first, channels};
        place.left = width.At(column, 0);
        const auto convolve = [&](const auto& sink) SKUD_LAMBDA {
          if (place.left >= 0 && width.At(column + kPixels - 1, width.size - 1) < width.input) {
            Convolve<true, true>(a, place, first, whole, sink);
          } else {
            Convolve<false, true>(a, place, first, whole, sink);
          }
        };
        // A short chain is applied while the sums are in registers.
        if constexpr (Then::kIsShort && ThenLanes<Then, false>::kCount == kCount) {
          if (whole == channels && patch.rows == kPixels) {
            convolve([&]() SKUD_LAMBDA { return TileFinisher<Then>(a, patch.row, first); });
            continue;
          }
        }
        convolve(keep(0));
        if (whole < channels)
          Convolve<false, false>(a, place, first + whole, channels - whole, keep(whole));
        FinishPatch<Then>(a, sums, pitch, patch);
      }
    }
  }

 private:
  using V = Vec<F32>;
  using Form = PanelForm<T>;

  static constexpr int kCount = kLanes<V>;

  struct Place {
    const T* image;
    I64 first_tap;  // Of the window's rows that lie in the image.
    I64 end_tap;
    I64 top = 0;  // The first of those, in the image.
    I64 left = 0;
  };

  // Its results go to sink()(pixel, vector, result).
  template <bool kIsInside, bool kIsWhole>
  static SKUD_APART void Convolve(const auto& a, const Place& place, I64 first, I64 channels,
                                  const auto& sink) {
    const Window height = Window::Of(a.height);
    const Window width = Window::Of(a.width);
    const I64 row_stride = a.x_strides[1] * height.dilation;
    const I64 taps = kTaps > 0 ? kTaps : width.size;
    const I64 stride = a.x_strides[2];
    const I64 step = kIsWhole ? 1 : a.x_strides[3];
    const I64 panel_size = Form::ElementsOf(height.size * width.size);
    const auto [image, first_tap, end_tap, top, left] = place;
    const T* const corner = image + top * a.x_strides[1] + left * stride;
    const auto put = sink();
    const T* const all_weights = a.weights;
    for (I64 c = 0; c < channels; c += kCount) {
      const U64 channel = first + c;
      const T* const panel = all_weights + channel / Form::kColumns * panel_size;
      V totals[kPixels] = {};
      const T* line = corner + channel * step;
      SKUD_ROLLED
      for (I64 i = first_tap; i < end_tap; ++i, line += row_stride) {
        const T* from = line;
        const auto load = [&](const T* at) SKUD_LAMBDA {
          return Widened<T>(
              LoadSome<kCount>(at, step, kIsWhole ? kCount : Min<I64>(channels - c, kCount)));
        };
        const auto weight = [&](I64 j) SKUD_LAMBDA {
          return Form::Read(panel, i * taps + j, channel % Form::kColumns);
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
      for (int p = 0; p < kPixels; ++p) put(p, static_cast<int>(c / kCount), totals[p]);
    }
  }
};

}  // namespace skud::simd
