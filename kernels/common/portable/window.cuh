#pragma once

#include "kernels/common/portable/base.cuh"

namespace skud::portable {

// How a window slides along one dim of an input.
struct Window {
  static SKUD_INLINE Window Of(const auto& numbers) {
    return {numbers[0], numbers[1], numbers[2], numbers[3], numbers[4], numbers[5]};
  }

  // The coordinate in the input, which may lie outside it.
  SKUD_INLINE I64 At(I64 out, I64 tap) const { return out * stride + tap * dilation - padding; }
  SKUD_INLINE bool Has(I64 at) const { return at >= 0 && at < input; }

  I64 input;
  I64 output;
  I64 size;
  I64 stride;
  I64 padding;
  I64 dilation;
};

}  // namespace skud::portable
