#pragma once

#include "kernels/common/cuda/alarm.cuh"

namespace skud::device {

// Runs before a user's kernel. That may do anything with an index that is out of range, so then the
// stream goes no further.
template <typename T>
SKUD_INLINE void Guard(const T* indices, I64 count, I64 least, I64 limit, I64 alarm) {
  bool is_bad = false;
  for (I64 i = I64{blockIdx.x} * blockDim.x + threadIdx.x; i < count;
       i += I64{gridDim.x} * blockDim.x)
    is_bad |= (indices[i] < least) | (indices[i] >= limit);
  if (!is_bad) return;
  RaiseAlarm(alarm);
  __threadfence_system();
  __trap();
}

}  // namespace skud::device
