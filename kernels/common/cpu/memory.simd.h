#pragma once

#include "kernels/common/cpu/instructions.simd.h"

// Loads and stores at any alignment. None touches a byte outside the elements that it names.

namespace skud::simd {

// What holds an element's bits in a vector. A c128 takes two lanes.
template <typename T>
using Raw = Choose<kIsStruct<T>, Unsigned<Min<I64>(kSize<T>, 8)>, T>;

template <typename T, int kCount>
using Stored = Vec<Raw<T>, kCount * kSize<T> / kSize<Raw<T>>>;

// The step of an access whose stride is only known at run time.
constexpr int kAnyStep = 1 << 20;

template <Vector V>
SKUD_FORCED V Load(const void* from) {
  V v;
  __builtin_memcpy(&v, from, sizeof(V));
  return v;
}

template <Vector V>
SKUD_FORCED void Store(void* to, V v) {
  __builtin_memcpy(to, &v, sizeof(V));
}

// Stores around the caches. `to` is a multiple of the vector's size.
template <Vector V>
SKUD_FORCED void Stream(void* to, V v) {
#ifdef __x86_64__
  if constexpr (kHasAvx2 && kSize<V> >= 16) {  // NOLINT(bugprone-branch-clone)
    asm("vmovntps %1, %0" : "=m"(*static_cast<V*>(to)) : "v"(v));
  } else if constexpr (kSize<V> == 16) {
    asm("movntps %1, %0" : "=m"(*static_cast<V*>(to)) : "x"(v));
  } else if constexpr (kSize<V> >= 4) {
    asm("movnti %1, %0" : "=m"(*static_cast<V*>(to)) : "r"(BitCast<Unsigned<kSize<V>>>(v)));
  } else {
    Store(to, v);
  }
#else
  Store(to, v);
#endif
}

// Other threads may not see what was streamed until after this.
SKUD_FORCED void FinishStreaming() {
#ifdef __x86_64__
  asm volatile("sfence" ::: "memory");
#endif
}

// Into the second cache, which can wait for many more lines at once than the first. The address
// need not be valid.
SKUD_FORCED void Prefetch(const void* at, I64 bytes_ahead = 0) {
  __builtin_prefetch(BitCast<const void*>(BitCast<I64>(at) + bytes_ahead), 0, 2);
}

// From there into the first.
SKUD_FORCED void PrefetchNear(const void* at, I64 bytes_ahead) {
  __builtin_prefetch(BitCast<const void*>(BitCast<I64>(at) + bytes_ahead));
}

// Up to twice kPiece bytes, as two moves that overlap.
template <I64 kPiece>
SKUD_FORCED void CopyFew(void* to, const void* from, I64 bytes) {
  if (bytes >= kPiece) {
    __builtin_memcpy(to, from, kPiece);
    const I64 last = Min(bytes - kPiece, kPiece);
    __builtin_memcpy(static_cast<U8*>(to) + last, static_cast<const U8*>(from) + last, kPiece);
  } else if constexpr (kPiece > 1) {
    CopyFew<kPiece / 2>(to, from, bytes);
  }
}

// The first `bytes` of a vector, from 1 to all of them, in whole lanes. The rest load as zeros.
template <Vector V>
SKUD_FORCED V LoadPart(const void* from, I64 bytes) {
  if constexpr (kHasAvx512) {
    decltype(InRegister(V{})) v;
    SKUD_X86_ACCESS("vmovdqu8 (%1), %0%{%2%}%{z%}" : "=v"(v) : "r"(from),
                    "Yk"(~0ULL >> (64 - bytes)) : "memory");
    return FromRegister<V>(v);
  } else if constexpr (kHasAvx2 && kSize<V> >= 16) {
    using Words = Vec<I32, kSize<V> / 4>;
    const auto whole = static_cast<I32>(bytes >> 2);
    Words words;
    SKUD_X86_ACCESS("vpmaskmovd (%1), %2, %0" : "=x"(words) : "r"(from),
                    "x"(Iota<Words>() < whole) : "memory");
    if (kSize<Lane<V>> >= 4 || (bytes & 3) == 0) return BitCast<V>(words);
    const U8* const last = static_cast<const U8*>(from) + (bytes - 1);
    const I32 rest = (bytes & 2) == 0 ? *last
                                      : ((bytes & 1) == 0 ? last[-1] | *last << 8
                                                          : last[-2] | last[-1] << 8 | *last << 16);
    return BitCast<V>(Iota<Words>() == whole ? Splat<Words>(rest) : words);
  } else {
    V v{};
    CopyFew<kSize<V> / 2>(&v, from, bytes);
    return v;
  }
}

template <Vector V>
SKUD_FORCED void StorePart(void* to, V v, I64 bytes) {
  if constexpr (kHasAvx512) {
    SKUD_X86_ACCESS("vmovdqu8 %1, (%0)%{%2%}" : : "r"(to), "v"(InRegister(v)),
                    "Yk"(~0ULL >> (64 - bytes)) : "memory");
  } else {
    CopyFew<kSize<V> / 2>(to, &v, bytes);
  }
}

// `count` elements that lie `step` apart, and then zeros.
template <int kCount, typename T>
SKUD_FORCED Stored<T, kCount> Gather(const T* from, I64 step, I64 count) {
  Stored<T, kCount> v{};
  SKUD_ROLLED
  for (I64 i = 0; i < count; ++i)
    __builtin_memcpy(reinterpret_cast<U8*>(&v) + i * kSize<T>, from + i * step, sizeof(T));
  return v;
}

// A whole vector of them, made in registers.
template <typename T, int... kIndex>
SKUD_FORCED Stored<T, sizeof...(kIndex)> GatherWhole(const T* from, I64 step,
                                                     Sequence<kIndex...> /*lanes*/) {
  const auto lane = [&](I64 i) SKUD_LAMBDA {
    Raw<T> raw;
    __builtin_memcpy(&raw, from + i * step, sizeof(raw));
    return raw;
  };
  return Stored<T, sizeof...(kIndex)>{lane(kIndex)...};
}

template <typename T, Vector V>
SKUD_FORCED void Scatter(T* to, I64 step, V v, I64 count) {
  if constexpr (kSize<T> == kSize<Lane<V>> && kLanes<V> <= 16) {
    if (count == kLanes<V>) {
      SKUD_UNROLLED
      for (int i = 0; i < kLanes<V>; ++i) {
        const Lane<V> lane = v[i];
        __builtin_memcpy(to + i * step, &lane, sizeof(T));
      }
      return;
    }
  }
  SKUD_ROLLED
  for (I64 i = 0; i < count; ++i)
    __builtin_memcpy(to + i * step, reinterpret_cast<U8*>(&v) + i * kSize<T>, sizeof(T));
}

// From 1 to kCount elements at any step, and then zeros.
template <int kCount, typename T>
SKUD_FORCED Stored<T, kCount> LoadSome(const T* from, I64 step, I64 count) {
  using V = Stored<T, kCount>;
  if (step != 1) return Gather<kCount>(from, step, count);
  return count == kCount ? Load<V>(from) : LoadPart<V>(from, count * kSize<T>);
}

template <typename T, Vector V>
SKUD_FORCED void StoreSome(T* to, I64 step, V v, I64 count) {
  if (step != 1) {
    Scatter(to, step, v, count);
  } else if (count * kSize<T> == kSize<V>) {
    Store(to, v);
  } else {
    StorePart(to, v, count * kSize<T>);
  }
}

}  // namespace skud::simd
