#pragma once

#include "kernels/common/cpu/memory.simd.h"

namespace skud::simd {

// Prefetches a block of rows a few lines at a time, between other work.
class Lookahead {
 public:
  Lookahead() = default;

  // Spreads the block over about `steps` calls of Step. It may have no rows.
  SKUD_FORCED Lookahead(const void* first, I64 rows, I64 row_bytes, I64 stride_bytes, I64 steps)
      : row_(BitCast<I64>(first)),
        at_(row_ & -kLineBytes),
        rows_(rows),
        row_bytes_(row_bytes),
        stride_bytes_(stride_bytes),
        lines_(CeilDiv(rows * (row_bytes / kLineBytes + 1), steps)) {}

  SKUD_FORCED void Step() {
    for (I64 i = 0; i < lines_ && rows_ > 0; ++i) {
      Prefetch(nullptr, at_);
      at_ += kLineBytes;
      if (at_ >= row_ + row_bytes_) {
        row_ += stride_bytes_;
        at_ = row_ & -kLineBytes;
        --rows_;
      }
    }
  }

 private:
  I64 row_ = 0;
  I64 at_ = 0;
  I64 rows_ = 0;
  I64 row_bytes_ = 0;
  I64 stride_bytes_ = 0;
  I64 lines_ = 0;
};

}  // namespace skud::simd
