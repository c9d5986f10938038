#include <cstdint>

extern "C" void reference(const float* image, const float* taps, float* out, int64_t h, int64_t w,
                          int64_t k) {
  const int64_t width = w - k + 1;
  for (int64_t y = 0; y < h - k + 1; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      double sum = 0;
      for (int64_t i = 0; i < k; ++i) {
        for (int64_t j = 0; j < k; ++j) sum += double{image[(y + i) * w + x + j]} * taps[i * k + j];
      }
      out[y * width + x] = static_cast<float>(sum);
    }
  }
}
