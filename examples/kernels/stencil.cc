#include <cstdint>

#include "lanes.h"

// kRows by kVectors Ts of the output, which stay in registers until they are whole.
template <typename T, int kRows, int kVectors>
static void Tile(const float* image, const float* taps, float* out, int64_t w, int64_t k) {
  T sums[kRows][kVectors] = {};
  for (int64_t i = 0; i < k; ++i) {
    for (int64_t j = 0; j < k; ++j) {
      for (int r = 0; r < kRows; ++r) {
        for (int v = 0; v < kVectors; ++v) {
          T pixels;
          __builtin_memcpy(&pixels, image + (r + i) * w + j + v * sizeof(T) / 4, sizeof(T));
          sums[r][v] += pixels * taps[i * k + j];
        }
      }
    }
  }
  for (int r = 0; r < kRows; ++r) __builtin_memcpy(out + r * (w - k + 1), sums[r], sizeof(sums[r]));
}

template <int kRows>
static void Band(const float* image, const float* taps, float* out, int64_t w, int64_t k) {
  const int64_t width = w - k + 1;
  int64_t x = 0;
  for (; x + VECTORS * LANES <= width; x += VECTORS * LANES)
    Tile<Lanes, kRows, VECTORS>(image + x, taps, out + x, w, k);
  for (; x + LANES <= width; x += LANES) Tile<Lanes, kRows, 1>(image + x, taps, out + x, w, k);
  for (; x < width; ++x) Tile<float, kRows, 1>(image + x, taps, out + x, w, k);
}

// A task is BANDS bands of ROWS rows.
extern "C" void stencil(const float* image, const float* taps, float* out, int64_t h, int64_t w,
                        int64_t k, int64_t begin, int64_t end) {
  const int64_t height = h - k + 1;
  const int64_t width = w - k + 1;
  const int64_t stop = end * ROWS * BANDS < height ? end * ROWS * BANDS : height;
  int64_t y = begin * ROWS * BANDS;
  for (; y + ROWS <= stop; y += ROWS) Band<ROWS>(image + y * w, taps, out + y * width, w, k);
  for (; y < stop; ++y) Band<1>(image + y * w, taps, out + y * width, w, k);
}
