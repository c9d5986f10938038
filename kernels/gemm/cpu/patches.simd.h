#pragma once

#include "kernels/common/cpu/elements.simd.h"
#include "kernels/common/portable/window.cuh"

namespace skud::simd {

// The rows of a product are the patches that a window sees of some images, each by its rows, its
// columns and its channels. A matrix is one line of pixels. `x_strides` are of the groups, the
// images, their rows, their columns and the channels.

// The pixels of the output, in order.
struct Pixel {
  Pixel(const Window& height, const Window& width, I64 index)
      : image(index / width.output / height.output),
        row(index / width.output % height.output),
        column(index % width.output) {}

  SKUD_FORCED void Next(const Window& height, const Window& width) {
    if (++column < width.output) return;
    column = 0;
    if (++row < height.output) return;
    row = 0;
    ++image;
  }

  I64 image;
  I64 row;
  I64 column;
};

// For a window with no padding: where the patches from `first` on begin.
template <typename T>
SKUD_APART void FindPatches(const auto& a, const T* x, I64 first, I64 count, const T** rows) {
  const Window height = Window::Of(a.height);
  const Window width = Window::Of(a.width);
  Pixel pixel(height, width, first);
  const I64 step = width.stride * a.x_strides[3];
  for (I64 i = 0; i < count; pixel.Next(height, width)) {
    const T* patch = x + pixel.image * a.x_strides[1] + pixel.row * height.stride * a.x_strides[2] +
                     pixel.column * step;
    const I64 run = Min(count - i, width.output - pixel.column);
    _Pragma("GCC unroll 4") for (const I64 end = i + run; i < end; ++i, patch += step) rows[i] =
        patch;
    pixel.column += run - 1;
  }
}

// Calls visit(row, column, channel, done, count) for each run of channels among some terms.
SKUD_FORCED void ForEachTap(const auto& a, I64 first, I64 terms, auto visit) {
  const I64 columns = Window::Of(a.width).size;
  Pixel tap({.output = Window::Of(a.height).size}, {.output = columns}, first / a.channels);
  for (I64 done = 0, channel = first % a.channels; done < terms; channel = 0) {
    const I64 count = Min(a.channels - channel, terms - done);
    visit(tap.row, tap.column, channel, done, count);
    done += count;
    tap.Next({.output = Window::Of(a.height).size}, {.output = columns});
  }
}

// Where some terms lie, from the beginning of a patch.
SKUD_APART void FindTerms(const auto& a, I64 first, I64 terms, I64* offsets) {
  const I64 step = a.x_strides[4];
  ForEachTap(a, first, terms,
             [&](I64 row, I64 column, I64 channel, I64 done, I64 count) SKUD_LAMBDA {
               const I64 start = row * Window::Of(a.height).dilation * a.x_strides[2] +
                                 column * Window::Of(a.width).dilation * a.x_strides[3];
               for (I64 i = 0; i < count; ++i) offsets[done + i] = start + (channel + i) * step;
             });
}

// Copies a run of channels, or with no source writes zeros. It may write up to a vector too many.
template <typename T, typename Term>
SKUD_FORCED void CopyChannels(const T* from, I64 step, I64 count, Term* to) {
  constexpr int kCount = kLanes<Vec<Math<T>>>;
  const auto put = [&](I64 i, Stored<T, kCount> stored) SKUD_LAMBDA {
    if constexpr (kIsSame<T, Term>) {
      Store(to + i, stored);
    } else {
      Store(to + i, Widened<T>(stored));
    }
  };
  I64 i = 0;
  for (; from != nullptr && step == 1 && i + kCount <= count; i += kCount)
    put(i, Load<Stored<T, kCount>>(from + i));
  for (; i < count; i += kCount)
    put(i, from != nullptr ? LoadSome<kCount>(from + i * step, step, Min<I64>(count - i, kCount))
                           : Stored<T, kCount>{});
}

// Copies some terms of some patches to rows that are `pitch` apart. A zero follows each.
template <typename T, typename Term>
SKUD_APART void CopyPatches(const auto& a, const T* x, I64 first_row, I64 rows, I64 first,
                            I64 terms, Term* to, I64 pitch) {
  const Window height = Window::Of(a.height);
  const Window width = Window::Of(a.width);
  const Pixel start(height, width, first_row);
  const I64 strides[] = {a.x_strides[1], a.x_strides[2], a.x_strides[3], a.x_strides[4]};
  ForEachTap(a, first, terms,
             [&](I64 row, I64 column, I64 channel, I64 done, I64 count) SKUD_LAMBDA {
               Pixel pixel = start;
               for (I64 i = 0; i < rows; ++i, pixel.Next(height, width)) {
                 const I64 down = height.At(pixel.row, row);
                 const I64 across = width.At(pixel.column, column);
                 const T* const from = x + pixel.image * strides[0] + down * strides[1] +
                                       across * strides[2] + channel * strides[3];
                 CopyChannels(height.Has(down) && width.Has(across) ? from : nullptr, strides[3],
                              count, to + i * pitch + done);
               }
             });
  for (I64 i = 0; i < rows; ++i) to[i * pitch + terms] = Term{};
}

}  // namespace skud::simd
