#pragma once

#include "kernels/common/portable/ptx.cuh"

// What every kernel uses: the C++ forms of Types, index arithmetic, and the start of a launch.

// The test-only emulation has its own shared memory.
#ifndef SKUD_SHARED
#define SKUD_SHARED(name) extern __shared__ __align__(16) unsigned char name[]
#endif

namespace skud::device {

using namespace portable;

template <typename T, int kLength>
struct Array {
  T items[kLength];

  SKUD_INLINE T& operator[](int i) { return items[i]; }
  SKUD_INLINE const T& operator[](int i) const { return items[i]; }
};

// A pointer, and how many elements from it may be read.
template <typename Pointer>
struct Span {
  Pointer data;
  I64 length;
};

// A divisor, its multiplier and its shift; see DivisorWords in kernel_builder.cc.
template <typename Index>
using Divisor = Array<Index, 3>;

// For n >= 0.
template <typename Index>
SKUD_INLINE Index Divide(Index n, const Divisor<Index>& by) {
  if constexpr (sizeof(Index) == 4) {
    return static_cast<Index>((__umulhi(n, by[1]) + n) >> by[2]);
  } else {
    return static_cast<Index>((__umul64hi(n, by[1]) + n) >> by[2]);
  }
}

// The coordinates of a row-major index over the first kCount dims. The others are 0.
template <int kCount, typename Index, int kRank>
SKUD_INLINE Array<Index, kRank> Unravel(Index index, const Array<Divisor<Index>, kRank>& extents) {
  Array<Index, kRank> at{};
  SKUD_UNROLL
  for (int d = kCount - 1; d > 0; --d) {
    const Index outer = Divide(index, extents[d]);
    at[d] = index - outer * extents[d][0];
    index = outer;
  }
  if constexpr (kCount > 0) at[0] = index;
  return at;
}

// Over the first kCount dims.
template <int kCount, typename Index, int kRank>
SKUD_INLINE Index Dot(const Array<Index, kRank>& at, const Array<Index, kRank>& strides) {
  Index sum = 0;
  SKUD_UNROLL
  for (int d = 0; d < kCount; ++d) sum += at[d] * strides[d];
  return sum;
}

// Every kernel calls this before it touches global memory, so it is safe under a dependent launch,
// whatever kernel comes before. If it `releases`, the next launch may then begin to load.
//
// No kernel may use __restrict__ or __ldg: the compiler is free to move such loads above the wait.
SKUD_INLINE void BeginKernel(I32 releases) {
  ptx::AwaitProducer();
  if (releases != 0) ptx::ReleaseDependents();
}

// For the protocols between the kernels' parts. NVRTC has no <concepts>.
template <typename A, typename B>
concept Is = kIsSame<A, B>;

}  // namespace skud::device
