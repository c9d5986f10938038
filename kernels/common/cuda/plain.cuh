#pragma once

#include "kernels/common/cuda/alarm.cuh"

namespace skud::device {

// For a kernel that has a thread for each unit of its work.
SKUD_INLINE I64 UnitOfThisThread() {
  return static_cast<I64>(blockIdx.x) * blockDim.x + threadIdx.x;
}

}  // namespace skud::device
