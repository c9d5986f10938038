#pragma once

#include "kernels/portable/base.cuh"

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

// Every kernel calls this before it touches global memory. Under a dependent launch it waits until
// the producer has finished and its writes are visible, whatever kernel that is, and then lets the
// next launch begin to load. Under an ordinary launch it does nothing.
//
// No kernel may use __restrict__ or __ldg: the compiler is free to move such loads above the wait.
SKUD_INLINE void AwaitProducer() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace skud::device
