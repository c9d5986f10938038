#pragma once

#include "kernels/common/cuda/vector.cuh"
#include "kernels/common/portable/compare.cuh"

namespace skud::device {

// Compares two storages of `count` vectors, and adds what it finds to the fields of a Findings.
template <typename T, int kLanes>
SKUD_INLINE void CompareStorages(const Vec<T, kLanes>* got, const Vec<T, kLanes>* want, I64* report,
                                 I64 count, Tolerance tolerance) {
  Findings findings{};
  const I64 threads = I64{gridDim.x} * blockDim.x;
  for (I64 i = I64{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += threads) {
    const Vec<T, kLanes> a = got[i];
    const Vec<T, kLanes> b = want[i];
    U32 difference = 0;
    SKUD_UNROLL
    for (int w = 0; w < Vec<T, kLanes>::kWords; ++w) difference |= a.words[w] ^ b.words[w];
    if (difference == 0) continue;
    SKUD_UNROLL
    for (int j = 0; j < kLanes; ++j)
      Compare(a[j], b[j], (count - i) * kLanes - j, tolerance, findings);
  }
  if (findings.from_end != 0) atomicMax(&report[0], findings.from_end);
  if (findings.error_bits != 0) atomicMax(&report[1], findings.error_bits);
  if (findings.checksum != 0) atomicAdd(reinterpret_cast<U64*>(&report[2]), findings.checksum);
}

}  // namespace skud::device
