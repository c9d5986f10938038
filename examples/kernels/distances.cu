#include <cstdint>

constexpr int kPoints = SIDE * TILE;

// A block makes kPoints by kPoints distances, and a thread TILE by TILE of them. DEPTH dimensions
// of both sets of points pass through shared memory at a time.
extern "C" __global__ void distances(const float* __restrict__ a, const float* __restrict__ b,
                                     float* __restrict__ out, int64_t m, int64_t d, int64_t n) {
  __shared__ float near_a[kPoints][DEPTH + 1];
  __shared__ float near_b[kPoints][DEPTH + 1];
  const int64_t top = int64_t{blockIdx.y} * kPoints;
  const int64_t left = int64_t{blockIdx.x} * kPoints;
  float sums[TILE][TILE] = {};
  for (int64_t first = 0; first < d; first += DEPTH) {
    for (int e = threadIdx.y * SIDE + threadIdx.x; e < kPoints * DEPTH; e += SIDE * SIDE) {
      const int point = e / DEPTH;
      const int64_t k = first + e % DEPTH;
      near_a[point][e % DEPTH] = top + point < m && k < d ? a[(top + point) * d + k] : 0;
      near_b[point][e % DEPTH] = left + point < n && k < d ? b[(left + point) * d + k] : 0;
    }
    __syncthreads();
    for (int k = 0; k < DEPTH; ++k) {
#pragma unroll
      for (int t = 0; t < TILE * TILE; ++t) {
        const float gap =
            near_a[t / TILE * SIDE + threadIdx.y][k] - near_b[t % TILE * SIDE + threadIdx.x][k];
        sums[t / TILE][t % TILE] += gap * gap;
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int t = 0; t < TILE * TILE; ++t) {
    const int64_t i = top + t / TILE * SIDE + threadIdx.y;
    const int64_t j = left + t % TILE * SIDE + threadIdx.x;
    if (i < m && j < n) out[i * n + j] = sums[t / TILE][t % TILE];
  }
}
