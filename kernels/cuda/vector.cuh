#pragma once

#include "kernels/cuda/prelude.cuh"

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
      const auto bits = [&](int lane) -> U32 { return BitCast<NarrowBits>(lanes[lane]); };
      Vec packed;
      SKUD_UNROLL
      for (int w = 0; w < kWords; ++w) {
        if constexpr (sizeof(T) == 2) {
          packed.words[w] = __byte_perm(bits(2 * w), bits(2 * w + 1), 0x5410);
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
  SKUD_INLINE void Store(T* aligned) const { *reinterpret_cast<Vec*>(aligned) = *this; }
};

// How many elements `pointer` lies past a boundary of kLanes elements.
template <int kLanes, typename T>
SKUD_INLINE int Misalignment(const T* pointer) {
  return static_cast<int>(reinterpret_cast<U64>(pointer) / sizeof(T) % kLanes);
}

// A step between lanes that is known only at run time.
constexpr int kAnyStep = 99;

// Reads kLanes elements that lie kStep apart, in two halves: Load issues the accesses and Value
// first uses them, so that a thread can have several runs in flight.
//
// If the run is not aligned, it reads the aligned vectors that cover it and shifts them into place.
// That touches elements on both sides. Those before are safe, since a storage starts on a 16-byte
// boundary; for those after, the caller must know that kReach elements can be read.
template <typename T, int kLanes, int kStep, bool kAligned>
class Run {
  using Vector = Vec<T, kLanes>;
  static constexpr bool kByLane =
      kLanes == 1 || kStep == kAnyStep || (!kAligned && Vector::kBytes < 4);
  static constexpr bool kByVector = !kByLane && kStep != 0;
  static constexpr int kSpanned =
      kStep == 2 ? 2 : 1;  // The vectors that the lanes are spread over.
  static constexpr int kBefore = kStep < 0 ? kLanes - 1 : 0;

 public:
  static constexpr bool kOverreads = kByVector && !kAligned;
  static constexpr int kReach = (kSpanned + (kOverreads ? 1 : 0)) * kLanes - kBefore;

  template <typename Index>
  SKUD_INLINE void Load(const T* first, Index step) {
    if constexpr (kByVector) {
      const T* lowest = first - kBefore;
      if constexpr (kOverreads) skipped_ = Misalignment<kLanes>(lowest);
      SKUD_UNROLL
      for (int v = 0; v < kLoaded; ++v) loaded_[v] = Vector::Load(lowest - skipped_ + v * kLanes);
    } else {
      SKUD_UNROLL
      for (int j = 0; j < kLoaded; ++j) loaded_[j] = first[j * (kStep == kAnyStep ? step : kStep)];
    }
  }

  SKUD_INLINE Vector Value() const {
    if constexpr (kByVector) {
      const Array<Vector, kLoaded> vectors = Realigned();
      if constexpr (kStep == 1) return vectors[0];
      return Vector::Generate([&](int j) {
        const int lane = kBefore + j * kStep;
        return vectors[lane / kLanes][lane % kLanes];
      });
    } else {
      return Vector::Generate([&](int j) { return loaded_[kStep == 0 ? 0 : j]; });
    }
  }

 private:
  static constexpr int kLoaded =
      kByVector ? kSpanned + (kOverreads ? 1 : 0) : (kStep == 0 ? 1 : kLanes);

  // Registers cannot be indexed at run time, so this is a barrel shifter: by two words, by one, and
  // then by bytes.
  SKUD_INLINE Array<Vector, kLoaded> Realigned() const {
    Array<Vector, kLoaded> vectors = loaded_;
    if constexpr (kOverreads) {
      constexpr int kWords = kLoaded * Vector::kWords;
      const auto word = [&](int w) -> U32& {
        return vectors[w / Vector::kWords].words[w % Vector::kWords];
      };
      const int bytes = skipped_ * static_cast<int>(sizeof(T));
      SKUD_UNROLL
      for (int by = 2; by > 0; --by) {
        if (by >= Vector::kWords || by * 4 < sizeof(T)) continue;
        SKUD_UNROLL
        for (int w = 0; w < kWords; ++w) {
          const U32 moved = word(Min(w + by, kWords - 1));
          if ((bytes & by * 4) != 0) word(w) = moved;
        }
      }
      if constexpr (sizeof(T) < 4) {
        SKUD_UNROLL
        for (int w = 0; w + 1 < kWords; ++w)
          word(w) = __funnelshift_r(word(w), word(w + 1), bytes * 8);
      }
    }
    return vectors;
  }

  Array<Choose<kByVector, Vector, T>, kLoaded> loaded_;
  int skipped_ = 0;
};

}  // namespace skud::device
