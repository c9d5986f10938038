#pragma once

#include "kernels/common/portable/base.cuh"

// The files in this folder are compiled at run time, by GCC or Clang, for the CPU at hand. They
// include no system header, since immintrin.h alone would take longer than all the rest. Integers
// wrap (-fwrapv), and nothing is contracted.

// Everything is inlined into a kernel's entry, or into a function that is SKUD_APART. Clang's
// `flatten` goes only one call deep, and GCC would optimise an `always_inline` function again at
// each level, which doubles its time.
#ifdef __clang__
#define SKUD_LAMBDA __attribute__((always_inline))
#else
#define SKUD_LAMBDA
#endif
#define SKUD_FORCED inline SKUD_LAMBDA
#define SKUD_APART __attribute__((noinline, flatten))
#define SKUD_UNROLLED _Pragma("GCC unroll 64")
#define SKUD_ROLLED _Pragma("GCC unroll 1")

namespace skud::simd {

using namespace portable;  // NOLINT(google-build-namespaces)

// Of a vector register.
#if defined(__AVX512BW__)
constexpr int kBytes = 64;
#elif defined(__AVX2__)
constexpr int kBytes = 32;
#else
constexpr int kBytes = 16;
#endif

constexpr I64 kLineBytes = 64;

// So many vectors are computed at once, since the steps for one would each wait for the last.
constexpr int kInterleaved = kBytes == 64 ? 4 : 2;

template <typename T>
constexpr I64 kSize = sizeof(T);

template <typename T, int kCount>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kCount * sizeof(T))));  // NOLINT(modernize-use-using)
};

template <typename T, int kCount = kBytes / kSize<T>>
using Vec = typename VectorOf<T, kCount>::Type;

// As the elements are that C++ has no arithmetic for.
template <typename T>
constexpr bool kIsStruct = __is_class(T);

template <typename V>
concept Vector = !kIsStruct<V> && requires(V v) { (v + v)[0]; };

template <typename T>
T ValueOf(T);

template <Vector V>
using Lane = decltype(ValueOf(V{}[0]));

template <Vector V>
constexpr int kLanes = kSize<V> / kSize<Lane<V>>;

template <I64 kWidth>
using Unsigned = Choose<kWidth <= 2, Choose<kWidth == 1, U8, U16>, Choose<kWidth == 4, U32, U64>>;
template <I64 kWidth>
using Signed = Choose<kWidth <= 2, Choose<kWidth == 1, I8, I16>, Choose<kWidth == 4, I32, I64>>;

// The same register as unsigned and as signed integers.
template <Vector V>
using Bits = Vec<Unsigned<kSize<Lane<V>>>, kLanes<V>>;
template <Vector V>
using Ints = Vec<Signed<kSize<Lane<V>>>, kLanes<V>>;

template <Vector V>
SKUD_FORCED V Splat(Lane<V> value) {
  return value - V{};  // A sum would lose the sign of a zero.
}

template <int... kIndex>
struct Sequence {};

#ifdef __clang__
template <typename T, T... kIndex>
struct SequenceMaker {
  using Type = Sequence<kIndex...>;
};
template <int kCount>
using UpTo = typename __make_integer_seq<SequenceMaker, int, kCount>::Type;
#else
template <int kCount>
using UpTo = Sequence<__integer_pack(kCount)...>;
#endif

template <typename Pick, Vector V, int... kIndex>
SKUD_FORCED auto Shuffle(V a, V b, Sequence<kIndex...> /*lanes*/) {
  return __builtin_shufflevector(a, b, Pick::At(kIndex, kLanes<V>)...);
}

// Lane i is lane Pick::At(i, lanes) of a and b, laid end to end.
template <typename Pick, Vector V>
SKUD_FORCED V Shuffle(V a, V b) {
  return Shuffle<Pick>(a, b, UpTo<kLanes<V>>{});
}

template <Vector V, int... kIndex>
SKUD_FORCED V Iota(Sequence<kIndex...> /*lanes*/) {
  return V{kIndex...};
}

// 0, 1, 2 and so on.
template <Vector V>
SKUD_FORCED V Iota() {
  return Iota<V>(UpTo<kLanes<V>>{});
}

template <int kDistance>
struct Partner {
  static constexpr int At(int i, int /*lanes*/) { return i ^ kDistance; }
};

// Joins all the lanes, and gives the result in each.
template <int kDistance = 1, Vector V, typename Join>
SKUD_FORCED V Across(V v, Join join) {
  if constexpr (kDistance < kLanes<V>) {
    return Across<2 * kDistance>(join(v, Shuffle<Partner<kDistance>>(v, v)), join);
  } else {
    return v;
  }
}

template <Vector V>
SKUD_FORCED V SumAcross(V v) {
  return Across(v, [](V a, V b) { return a + b; });
}

// Whether a comparison holds in any lane.
template <Vector V>
SKUD_FORCED bool Any(V mask) {
  return Across(mask, [](V a, V b) { return a | b; })[0] != 0;
}

SKUD_FORCED I64 CeilDiv(I64 a, I64 b) { return (a + b - 1) / b; }

}  // namespace skud::simd
