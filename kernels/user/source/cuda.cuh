#pragma once

// What comes before a user's CUDA: the little of the standard headers that kernels use and NVRTC
// lacks.

#include "kernels/user/source/signature.cuh"

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;
using uintptr_t = unsigned long;
using size_t = unsigned long;
using ptrdiff_t = long;

namespace std {
using ::int16_t, ::int32_t, ::int64_t, ::int8_t, ::ptrdiff_t, ::size_t;
using ::uint16_t, ::uint32_t, ::uint64_t, ::uint8_t, ::uintptr_t;
}  // namespace std

#define INFINITY __int_as_float(0x7F800000)
#define NAN __int_as_float(0x7FFFFFFF)
#define FLT_MAX 0x1.fffffep127F
#define DBL_MAX 0x1.fffffffffffffp1023
