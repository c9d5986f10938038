#pragma once

#include "kernels/common/cpu/writer.simd.h"

// The inner loop of every map: one run of the output, from a run of each input.

namespace skud::simd {

struct Backwards {
  static constexpr int At(int i, int lanes) { return lanes - 1 - i; }
};

// Of kStep vectors that cover every kStep-th element, takes in the lanes that the kPart-th has. The
// last starts early, so that it ends at the last element wanted.
template <int kStep, int kPart>
struct EveryNth {
  static constexpr int Start(int lanes) {
    const int last = (lanes - 1) * kStep + 1 - lanes;
    return kPart * lanes < last ? kPart * lanes : last;
  }
  static constexpr int At(int i, int lanes) {
    const int at = i * kStep - Start(lanes);
    if (at >= 0 && at < lanes) return lanes + at;
    return kPart == 1 && at < 0 ? i * kStep : i;
  }
};

// A run of an input, whose elements lie kStep apart.
template <typename T, int kStep>
struct Input {
  using Element = T;

  const T* first;
  I64 any_step;
  I64 ahead;  // In bytes: what to prefetch with each load.

  SKUD_FORCED I64 step() const { return kStep == kAnyStep ? any_step : kStep; }
  SKUD_FORCED Input From(I64 i) const { return {first + i * step(), any_step, ahead}; }

  template <int kCount>
  SKUD_FORCED Stored<T, kCount> Whole(I64 i) const {
    using V = Stored<T, kCount>;
    const T* const at = first + i * step();
    if constexpr (kStep == 1) {
      Prefetch(at, ahead);
      return Load<V>(at);
    } else if constexpr (kStep == kAnyStep && kLanes<V> == kCount && kCount <= 16) {
      return GatherWhole(at, step(), UpTo<kCount>{});
    } else if constexpr (kStep == kAnyStep || kLanes<V> != kCount) {
      return Gather<kCount>(at, step(), kCount);
    } else if constexpr (kStep == 0) {
      return Splat<V>(BitCast<Raw<T>>(*at));
    } else if constexpr (kStep == -1) {
      Prefetch(at, ahead);
      const V v = Load<V>(at - (kCount - 1));
      return Shuffle<Backwards>(v, v);
    } else {
      Prefetch(at, ahead);
      return Sift<1>(at, Load<V>(at));
    }
  }

  template <int kCount>
  SKUD_FORCED Stored<T, kCount> Part(I64 count) const {
    if constexpr (kStep == 1) {
      Prefetch(first, ahead);
      return LoadPart<Stored<T, kCount>>(first, count * kSize<T>);
    } else if constexpr (kStep == 0) {
      return Whole<kCount>(0);
    } else {
      return Gather<kCount>(first, step(), count);
    }
  }

 private:
  template <int kPart, Vector V>
  SKUD_FORCED V Sift(const T* at, V so_far) const {
    if constexpr (kPart < kStep) {
      using Pick = EveryNth<kStep, kPart>;
      Prefetch(at + kPart * kLanes<V>, ahead);
      return Sift<kPart + 1>(at, Shuffle<Pick>(so_far, Load<V>(at + Pick::Start(kLanes<V>))));
    } else {
      return so_far;
    }
  }
};

// Fills a piece with make(a vector of each input), kCount elements at a time. The last vector may
// overlap the one before, which is safe since no output is also an input.
template <int kCount, int kAtOnce, typename T, typename Make, typename... Inputs>
SKUD_FORCED void FillPiece(Writer::Piece<T> piece, Make make, Inputs... inputs) {
  if (piece.count < kCount) {
    StorePart(piece.place, make(inputs.template Part<kCount>(piece.count)...),
              piece.count * kSize<T>);
    return;
  }
  const auto whole = [&](I64 i) SKUD_LAMBDA { return make(inputs.template Whole<kCount>(i)...); };
  I64 i = 0;
  if constexpr (kAtOnce > 1) {
    for (; i + kAtOnce * kCount <= piece.count; i += kAtOnce * kCount)
      piece.template Put<kCount, kAtOnce>(i, whole);
  }
  for (; i < piece.count; i += kCount)
    piece.template Put<kCount, 1>(Min(i, piece.count - kCount), whole);
}

template <int kCount, int kAtOnce, typename T, typename Make, typename... Inputs>
SKUD_FORCED void WriteRun(Writer& writer, T* to, I64 count, Make make, Inputs... inputs) {
  writer.Write(to, count, [&](Writer::Piece<T> piece, [[maybe_unused]] I64 done) SKUD_LAMBDA {
    FillPiece<kCount, kAtOnce>(piece, make, inputs.From(done)...);
  });
}

template <typename T, int kStep>
SKUD_FORCED void CopyRun(Writer& writer, T* to, I64 count, Input<T, kStep> input) {
  WriteRun<kBytes / kSize<T>, 1>(writer, to, count, [](auto v) SKUD_LAMBDA { return v; }, input);
}

// For what no vector can do: element i is find(i).
template <typename T, typename Find>
SKUD_FORCED void WriteEach(Writer& writer, T* to, I64 count, Find find) {
  for (I64 done = 0; done < count;) {
    const I64 asked = Min(count - done, Writer::kLongBytes / 2 / kSize<T>);
    T* const place = writer.Stage(to + done, asked);
    SKUD_ROLLED
    for (I64 i = 0; i < asked; ++i) place[i] = find(done + i);
    done += asked;
  }
}

}  // namespace skud::simd
