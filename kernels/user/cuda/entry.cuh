#pragma once

// What comes before a user's CUDA: the little of the standard headers that kernels use and NVRTC
// lacks.

#include "kernels/user/signature.cuh"

// They must be as libcu++ declares them.
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;
using uintptr_t = unsigned long long;
using size_t = unsigned long;
using ptrdiff_t = long;

namespace std {
using ::int16_t, ::int32_t, ::int64_t, ::int8_t, ::ptrdiff_t, ::size_t;
using ::uint16_t, ::uint32_t, ::uint64_t, ::uint8_t, ::uintptr_t;
}  // namespace std

// Under nvcc, int64_t is long, so kernels mix the two.
inline int64_t min(int64_t a, long b) { return a < b ? a : b; }
inline int64_t min(long a, int64_t b) { return a < b ? a : b; }
inline int64_t max(int64_t a, long b) { return a < b ? b : a; }
inline int64_t max(long a, int64_t b) { return a < b ? b : a; }
inline uint64_t min(uint64_t a, size_t b) { return a < b ? a : b; }
inline uint64_t min(size_t a, uint64_t b) { return a < b ? a : b; }
inline uint64_t max(uint64_t a, size_t b) { return a < b ? b : a; }
inline uint64_t max(size_t a, uint64_t b) { return a < b ? b : a; }

#define INFINITY __int_as_float(0x7F800000)
#define NAN __int_as_float(0x7FFFFFFF)
#define FLT_MAX 0x1.fffffep127F
#define DBL_MAX 0x1.fffffffffffffp1023
