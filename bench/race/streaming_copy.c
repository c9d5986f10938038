/* The yardstick of race_cpu.py: a copy on OpenMP's threads, whose stores go around the caches. */
#include <immintrin.h>
#include <stddef.h>

void streaming_copy(__m256i* to, const __m256i* from, size_t bytes) {
#pragma omp parallel
  {
#pragma omp for nowait
    for (size_t i = 0; i < bytes / sizeof(*to); ++i) _mm256_stream_si256(to + i, from[i]);
    _mm_sfence();
  }
}
