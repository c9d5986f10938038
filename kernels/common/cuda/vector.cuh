#pragma once

#include "kernels/common/cuda/prelude.cuh"

namespace skud::device {

// kLanes elements that move in one access. They are held as whole words, since the compiler would
// load an array of narrow elements in pieces. Lane indices must be known after unrolling.
template <typename T, int kLanes>
struct alignas(Min<int>(sizeof(T) * kLanes, 16)) Vec {
  static constexpr int kBytes = sizeof(T) * kLanes;
  using Word = Choose<kBytes >= 4, U32, Choose<kBytes == 2, U16, U8>>;
  using NarrowBits = Choose<sizeof(T) == 2, U16, U8>;
  static constexpr int kWords = kBytes / sizeof(Word);

  Array<Word, kWords> words;

  static SKUD_INLINE Vec Pack(const Array<T, kLanes>& lanes) {
    if constexpr (sizeof(T) >= sizeof(Word)) {
      return BitCast<Vec>(lanes);
    } else {
      const auto bits = [&](int lane) { return BitCast<NarrowBits>(lanes[lane]); };
      Vec packed;
      SKUD_UNROLL
      for (int w = 0; w < kWords; ++w) {
        if constexpr (sizeof(T) == 2) {
          packed.words[w] = ptx::Pair(bits(2 * w), bits(2 * w + 1));
        } else if constexpr (kLanes == 2) {
          packed.words[w] = static_cast<Word>(__byte_perm(bits(0), bits(1), 0x40));
        } else {
          packed.words[w] =
              __byte_perm(__byte_perm(bits(4 * w), bits(4 * w + 1), 0x40),
                          __byte_perm(bits(4 * w + 2), bits(4 * w + 3), 0x40), 0x5410);
        }
      }
      return packed;
    }
  }

  // Packs lane_at(0), ..., lane_at(kLanes - 1).
  template <typename F>
  static SKUD_INLINE Vec Generate(F lane_at) {
    Array<T, kLanes> lanes;
    SKUD_UNROLL
    for (int j = 0; j < kLanes; ++j) lanes[j] = lane_at(j);
    return Pack(lanes);
  }

  SKUD_INLINE T operator[](int lane) const {
    if constexpr (sizeof(T) >= sizeof(Word)) {
      return BitCast<Array<T, kLanes>>(words)[lane];
    } else {
      constexpr int kPerWord = sizeof(Word) / sizeof(T);
      return BitCast<T>(
          static_cast<NarrowBits>(words[lane / kPerWord] >> (lane % kPerWord * 8 * sizeof(T))));
    }
  }

  static SKUD_INLINE Vec Load(const T* aligned) { return *reinterpret_cast<const Vec*>(aligned); }

  // To global memory.
  SKUD_INLINE void Store(T* aligned, bool wanted = true) const {
    if constexpr (kBytes < 8) {
      if (wanted) *reinterpret_cast<Vec*>(aligned) = *this;
    } else {
      using Piece = ptx::Words<Min(kWords, 4)>;
      const auto pieces = BitCast<Array<Piece, kBytes / sizeof(Piece)>>(words);
      SKUD_UNROLL
      for (U32 i = 0; i < kBytes / sizeof(Piece); ++i)
        ptx::StoreIf(wanted, reinterpret_cast<Piece*>(aligned) + i, pieces[i]);
    }
  }
};

// How many elements `pointer` lies past a boundary of kLanes elements.
template <int kLanes, typename T>
SKUD_INLINE int Misalignment(const T* pointer) {
  return static_cast<int>(reinterpret_cast<U64>(pointer) / sizeof(T) % kLanes);
}

}  // namespace skud::device
