#pragma once

#include "kernels/common/cuda/vector.cuh"

// The channels family: a transpose with one very short dim, such as an image's three colours, which
// would leave a tile nearly empty. A thread takes kLanes pixels, which is one vector from each
// plane, and permutes them in registers.

namespace skud::device {

// Dims are ordered as batch..., then groups of kLanes pixels. Every access is aligned.
template <typename T, typename Index, int kRank>
struct ChannelArguments {
  T* out;
  const T* in;
  const Array<Index, kRank>& out_strides;
  const Array<Index, kRank>& in_strides;
  const Array<Divisor<Index>, kRank>& extents;
  Index plane_stride;
  Index groups;
};

// From pixels to planes.
template <int kLanes, int kChannels, int kThreads, typename T, typename Index, int kRank>
SKUD_INLINE void Deinterleave(const ChannelArguments<T, Index, kRank>& arguments) {
  using Vector = Vec<T, kLanes>;
  const Index group = static_cast<Index>(blockIdx.x) * kThreads + static_cast<Index>(threadIdx.x);
  if (group >= arguments.groups) return;
  const auto at = Unravel<kRank>(group, arguments.extents);
  const T* const in = arguments.in + Dot<kRank>(at, arguments.in_strides);
  T* const out = arguments.out + Dot<kRank>(at, arguments.out_strides);

  Array<Vector, kChannels> pixels;
  SKUD_UNROLL
  for (int v = 0; v < kChannels; ++v) pixels[v] = Vector::Load(in + v * kLanes);
  SKUD_UNROLL
  for (int channel = 0; channel < kChannels; ++channel) {
    Vector::Generate([&](int pixel) {
      const int i = pixel * kChannels + channel;
      return pixels[i / kLanes][i % kLanes];
    }).Store(out + channel * arguments.plane_stride);
  }
}

// From planes to a dense output of pixels. A thread's vectors are neighbours there, so they pass
// through `staging` to let each of a warp's stores fill whole sectors.
template <int kLanes, int kChannels, int kThreads, typename T, typename Index, int kRank>
SKUD_INLINE void Interleave(const ChannelArguments<T, Index, kRank>& arguments,
                            Vec<T, kLanes>* staging) {
  using Vector = Vec<T, kLanes>;
  constexpr int kPitch = kChannels | 1;  // Odd, to spread the threads over the banks.
  const int thread = static_cast<int>(threadIdx.x);
  const Index first = static_cast<Index>(blockIdx.x) * kThreads;
  if (first + thread < arguments.groups) {
    const auto at = Unravel<kRank>(first + thread, arguments.extents);
    const T* const in = arguments.in + Dot<kRank>(at, arguments.in_strides);
    Array<Vector, kChannels> planes;
    SKUD_UNROLL
    for (int c = 0; c < kChannels; ++c) planes[c] = Vector::Load(in + c * arguments.plane_stride);
    SKUD_UNROLL
    for (int v = 0; v < kChannels; ++v) {
      staging[thread * kPitch + v] = Vector::Generate([&](int lane) {
        const int i = v * kLanes + lane;
        return planes[i % kChannels][i / kChannels];
      });
    }
  }
  __syncthreads();
  SKUD_UNROLL
  for (int pass = 0; pass < kChannels; ++pass) {
    const int i = pass * kThreads + thread;
    if (first + i / kChannels < arguments.groups) {
      const Vector pixels = staging[i / kChannels * kPitch + i % kChannels];
      pixels.Store(arguments.out + (first * kChannels + i) * kLanes);
    }
  }
}

}  // namespace skud::device
