#pragma once

#include "kernels/map/cpu/map.simd.h"

// Transposes between planes and pixels of kChannels elements. Tasks are as in map.simd.h, over the
// pixels. Planes lie `plane_stride` apart.

namespace skud::simd {

// From pixels that lie kStep apart. Each plane takes its share of a few pixels in turn.
template <int kChannels, int kStep, typename Arguments>
SKUD_FORCED void SplitChannels(const Arguments& a, I64 begin, I64 end) {
  using T = decltype(ValueOf(*a.out));
  constexpr I64 kPixels = 256 / kSize<T>;
  Writer writers[kChannels];
  for (Writer& writer : writers) writer.set_streams(a.streams != 0);
  ForEachRunOfTasks(a, begin, end, [&](const auto& row, I64 column, I64 count) SKUD_LAMBDA {
    for (const I64 last = column + count; column < last; column += kPixels) {
      SKUD_ROLLED
      for (int c = 0; c < kChannels; ++c) {
        CopyRun(writers[c], a.out + row.position(0) + c * a.plane_stride + column,
                Min(last - column, kPixels), Operand<0, kStep, T>{a.in + c}.At(a, row, column));
      }
    }
  });
}

// For the kPart-th vector of some pixels: takes in the lanes that plane kPlane has.
template <int kChannels, int kPart, int kPlane, int kWords>
struct FromPlane {
  static constexpr int At(int i, int lanes) {
    const int element = (kPart * lanes + i) / kWords;
    const int lane = element / kChannels * kWords + i % kWords;
    if (element % kChannels == kPlane) return lanes + lane;
    return kPlane == 1 ? lane : i;
  }
};

template <int kPart, int kWords, int kPlane = 1, int kChannels, Vector V>
SKUD_FORCED V Interleaved(const V (&planes)[kChannels], V so_far) {
  if constexpr (kPlane < kChannels) {
    return Interleaved<kPart, kWords, kPlane + 1>(
        planes, Shuffle<FromPlane<kChannels, kPart, kPlane, kWords>>(so_far, planes[kPlane]));
  } else {
    return so_far;
  }
}

template <int kWords, Vector V, int... kPart>
SKUD_FORCED void Interleave(const V (&planes)[sizeof...(kPart)], V (&pixels)[sizeof...(kPart)],
                            Sequence<kPart...> /*parts*/) {
  ((pixels[kPart] = Interleaved<kPart, kWords>(planes, planes[0])), ...);
}

// To pixels that lie kStep apart.
template <int kChannels, int kStep, typename Arguments>
SKUD_FORCED void JoinChannels(const Arguments& a, I64 begin, I64 end) {
  using T = decltype(ValueOf(*a.out));
  constexpr int kCount = kBytes / kSize<T>;
  using V = Stored<T, kCount>;
  Writer writer(a.streams != 0);
  ForEachRunOfTasks(a, begin, end, [&](const auto& row, I64 column, I64 count) SKUD_LAMBDA {
    for (const I64 last = column + count; column < last; column += kCount) {
      const I64 some = Min<I64>(last - column, kCount);
      const T* const from = a.in + row.position(1) + column;
      T* const to = a.out + row.position(0) + column * a.nest[0][1];
      V planes[kChannels];
      SKUD_UNROLLED
      for (int c = 0; c < kChannels; ++c) {
        Prefetch(from + c * a.plane_stride, a.ahead[0]);
        planes[c] = LoadSome<kCount>(from + c * a.plane_stride, 1, some);
      }
      if constexpr (kStep != kChannels) {
        for (int c = 0; c < kChannels; ++c) Scatter(to + c, a.nest[0][1], planes[c], some);
      } else {
        V pixels[kChannels];
        Interleave<kLanes<V> / kCount>(planes, pixels, UpTo<kChannels>{});
        const Writer::Piece<T> piece = writer.Next(to, some * kChannels);
        SKUD_UNROLLED
        for (int c = 0; c < kChannels; ++c) {
          const I64 left = piece.count - c * kCount;
          if (left <= 0) break;
          if (piece.streams) {
            Stream(piece.place + c * kCount, pixels[c]);
          } else {
            StoreSome(piece.place + c * kCount, 1, pixels[c], Min<I64>(left, kCount));
          }
        }
      }
    }
  });
}

}  // namespace skud::simd
