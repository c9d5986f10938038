#pragma once

#include "kernels/common/portable/bank.cuh"
#include "kernels/common/portable/half.cuh"

// For the kernels of a PlainFamily, which need not be quick.

namespace skud::portable {

// A sum of any length.
class LongSum {
 public:
  // A term that is known to be zero or NaN need not be counted, and then moves no other's rounding.
  SKUD_INLINE void Add(F32 term, bool is_counted = true) {
    recent_ += term;
    if (is_counted && ++terms_ % 64 == 0) Bank(total_, recent_);
  }

  SKUD_INLINE F32 Total() const { return total_ + recent_; }

 private:
  F32 total_ = 0;
  F32 recent_ = 0;
  U32 terms_ = 0;
};

template <typename T>
SKUD_INLINE void StoreRounded(T* to, F32 value) {
  *to = Narrow<T>(value);
}

}  // namespace skud::portable
