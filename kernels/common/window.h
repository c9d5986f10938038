#pragma once

#include <cstdint>

#include "core/problem/operand.h"

namespace skud {

// How a window slides along one dim of an input. portable/window.cuh is the same for kernels.
struct Window {
  int64_t input = 1;  // Extents.
  int64_t output = 1;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;

  // The coordinate in the input, which may lie outside it.
  int64_t At(int64_t out, int64_t tap) const { return out * stride + tap * dilation - padding; }
  bool Has(int64_t at) const { return at >= 0 && at < input; }
  Dims numbers() const { return {input, output, size, stride, padding, dilation}; }
};

}  // namespace skud
