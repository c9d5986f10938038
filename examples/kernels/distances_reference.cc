#include <cstdint>

extern "C" void reference(const float* a, const float* b, float* out, int64_t m, int64_t d,
                          int64_t n) {
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      double sum = 0;
      for (int64_t k = 0; k < d; ++k) {
        const double gap = double{a[i * d + k]} - b[j * d + k];
        sum += gap * gap;
      }
      out[i * n + j] = static_cast<float>(sum);
    }
  }
}
