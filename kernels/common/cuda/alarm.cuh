#pragma once

#include "kernels/common/cuda/prelude.cuh"

namespace skud::device {

// Tells the host of an index that is out of range. `alarm` is the address of a word there, or 0.
SKUD_INLINE void RaiseAlarm(I64 alarm) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (alarm != 0) *reinterpret_cast<volatile U32*>(alarm) = 1;
}

}  // namespace skud::device
