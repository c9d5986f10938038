#include <cstdint>

#include "lanes.h"

constexpr int64_t kColumns = VECTORS * LANES;

// Adds `depth` dimensions to kRows rows of a panel's distances.
template <int kRows>
static void Tile(const float* a, int64_t d, const Lanes (*panel)[VECTORS], int64_t depth,
                 bool is_first, float* out, int64_t n, int64_t columns) {
  Lanes sums[kRows][VECTORS] = {};
  for (int64_t k = 0; k < depth; ++k) {
    for (int r = 0; r < kRows; ++r) {
      for (int v = 0; v < VECTORS; ++v) {
        const Lanes gap = a[r * d + k] - panel[k][v];
        sums[r][v] += gap * gap;
      }
    }
  }
  for (int r = 0; r < kRows; ++r, out += n) {
    float row[kColumns];
    __builtin_memcpy(row, sums[r], sizeof(row));
    for (int64_t j = 0; j < columns; ++j) out[j] = is_first ? row[j] : out[j] + row[j];
  }
}

// A task is kColumns of b's points. DEPTH of their dimensions at a time are laid side by side.
extern "C" void distances(const float* a, const float* b, float* out, int64_t m, int64_t d,
                          int64_t n, int64_t begin, int64_t end) {
  alignas(64) Lanes panel[DEPTH][VECTORS] = {};
  for (int64_t first = begin * kColumns; first < end * kColumns; first += kColumns) {
    const int64_t columns = n - first < kColumns ? n - first : kColumns;
    for (int64_t k = 0; k == 0 || k < d; k += DEPTH) {
      const int64_t depth = d - k < DEPTH ? d - k : DEPTH;
      for (int64_t j = 0; j < columns; ++j) {
        for (int64_t i = 0; i < depth; ++i)
          panel[i][j / LANES][j % LANES] = b[(first + j) * d + k + i];
      }
      int64_t i = 0;
      for (; i + ROWS <= m; i += ROWS)
        Tile<ROWS>(a + i * d + k, d, panel, depth, k == 0, out + i * n + first, n, columns);
      for (; i < m; ++i)
        Tile<1>(a + i * d + k, d, panel, depth, k == 0, out + i * n + first, n, columns);
    }
  }
}
