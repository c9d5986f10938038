#pragma once

// The headers in this folder are compiled both by NVRTC and into the CPU backend, so that the two
// compute the same bits. They may include nothing but each other.

#ifdef __CUDACC__
#define SKUD_CUDA  // The test-only emulation defines it too.
#define SKUD_INLINE __device__ __forceinline__
#define SKUD_UNROLL _Pragma("unroll")
#define SKUD_NO_UNROLL _Pragma("unroll 1")
#define SKUD_BUILTIN(name) ::name
#else
#define SKUD_INLINE inline
#define SKUD_UNROLL
#define SKUD_NO_UNROLL
#define SKUD_BUILTIN(name) __builtin_##name
#endif

namespace skud::portable {

using U8 = unsigned char;
using U16 = unsigned short;
using U32 = unsigned;
using U64 = unsigned long long;
using I8 = signed char;
using I16 = short;
using I32 = int;
using I64 = long long;
using F32 = float;
using F64 = double;

struct F16 {
  U16 bits;
};

struct Bf16 {
  U16 bits;
};

struct Bool {
  U8 bits;
};

struct Fp8e4m3 {
  U8 bits;
};

struct Fp8e5m2 {
  U8 bits;
};

struct alignas(16) C128 {
  U64 bits[2];
};

template <bool kCondition, typename Yes, typename No>
struct Choice {
  using Type = Yes;
};
template <typename Yes, typename No>
struct Choice<false, Yes, No> {
  using Type = No;
};
template <bool kCondition, typename Yes, typename No>
using Choose = typename Choice<kCondition, Yes, No>::Type;

template <typename A, typename B>
constexpr bool kIsSame = false;
template <typename A>
constexpr bool kIsSame<A, A> = true;

template <typename To, typename From>
SKUD_INLINE To BitCast(const From& from) {
  return __builtin_bit_cast(To, from);
}

template <typename T>
SKUD_INLINE constexpr T Min(T a, T b) {
  return b < a ? b : a;
}

template <typename T>
SKUD_INLINE constexpr T Max(T a, T b) {
  return a < b ? b : a;
}

template <typename T>
SKUD_INLINE bool IsNan(T value) {
  return value != value;  // NOLINT(misc-redundant-expression)
}

}  // namespace skud::portable
