#pragma once

#include "kernels/gemm/cpu/patches.simd.h"

namespace skud::simd {

// Copies images into `padded`, as row-major f32 with their padding. An image is one plane, or else
// has one for each channel. A unit is a row of a plane.
template <typename T>
SKUD_FORCED void PadImages(const auto& a, I64 begin, I64 end) {
  using V = Vec<F32>;
  constexpr int kCount = kLanes<V>;
  const Window height = Window::Of(a.height);
  const Window width = Window::Of(a.width);
  const I64 channels = a.channels / a.planes;
  const I64 strides[] = {a.x_strides[2], a.x_strides[channels == 1 ? 2 : 3]};
  const auto widened = [](const T* from) SKUD_LAMBDA {
    T element;
    __builtin_memcpy(&element, from, sizeof(T));
    return Widen(element);
  };
  const auto copy = [&](const T* from, I64 step, I64 count, F32* to) SKUD_LAMBDA {
    const I64 whole = count / kCount * kCount;
    CopyChannels(from, step, whole, to);
    for (I64 i = whole; i < count; ++i) to[i] = from != nullptr ? widened(from + i * step) : 0;
  };
  for (I64 unit = begin; unit < end; ++unit) {
    F32* const to = a.padded + unit * a.padded_shape[1] * channels;
    const I64 row = unit % a.padded_shape[0] - height.padding;
    const I64 before = Min(width.padding, a.padded_shape[1]);
    const I64 pixels = height.Has(row) ? Min(width.input, a.padded_shape[1] - before) : 0;
    const I64 plane = unit / a.padded_shape[0];
    const T* const from = a.x + plane / a.planes * a.x_strides[0] +
                          plane % a.planes * a.x_strides[3] + row * a.x_strides[1];
    copy(nullptr, 0, before * channels, to);
    if (strides[0] == channels * strides[1]) {
      copy(from, strides[1], pixels * channels, to + before * channels);
    } else {
      for (I64 j = 0; j < pixels; ++j)
        copy(from + j * strides[0], strides[1], channels, to + (before + j) * channels);
    }
    copy(nullptr, 0, (a.padded_shape[1] - before - pixels) * channels,
         to + (before + pixels) * channels);
  }
}

}  // namespace skud::simd
