#pragma once

#include "kernels/common/cuda/vector.cuh"

namespace skud::device {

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
