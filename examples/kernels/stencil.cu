#include <cstdint>

// A thread makes ROWS outputs of one column, so each tap is read once for all of them.
extern "C" __global__ void stencil(const float* __restrict__ image, const float* __restrict__ taps,
                                   float* __restrict__ out, int64_t h, int64_t w, int64_t k) {
  const int64_t x = int64_t{blockIdx.x} * BX + threadIdx.x;
  const int64_t y = (int64_t{blockIdx.y} * BY + threadIdx.y) * ROWS;
  const int64_t width = w - k + 1;
  const int64_t rows = h - k + 1 - y;
  if (x >= width) return;
  float sums[ROWS] = {};
  for (int i = 0; i < k; ++i) {
    for (int j = 0; j < k; ++j) {
      const float tap = taps[i * k + j];
#pragma unroll
      for (int r = 0; r < ROWS; ++r) {
        if (r < rows) sums[r] += image[(y + r + i) * w + x + j] * tap;
      }
    }
  }
#pragma unroll
  for (int r = 0; r < ROWS; ++r) {
    if (r < rows) out[(y + r) * width + x] = sums[r];
  }
}
