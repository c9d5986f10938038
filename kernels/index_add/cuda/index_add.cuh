#pragma once

#include "kernels/common/cuda/alarm.cuh"
#include "kernels/common/portable/edge.cuh"
#include "kernels/common/portable/half.cuh"
#include "kernels/common/portable/math.cuh"

// The index_add family. An index that is out of range adds nothing, and raises the alarm.

namespace skud::device {

// kDim is the indexed dim. A thread takes one element of `extents`, which are the output's, or for
// AddAtomically the source's.
template <typename T, typename Indices, typename Index, int kRank, int kDim>
struct IndexAddArguments {
  T* out;
  const T* x;
  const Indices* indices;
  const T* source;
  I64* links;  // For each place along kDim its first term, then for each term the next; or -1.
  const Array<Divisor<Index>, kRank>& extents;
  const Array<Index, kRank>& out_strides;
  const Array<Index, kRank>& x_strides;
  const Array<Index, kRank>& source_strides;
  Index index_step;
  Index terms;
  Index places;
  Index threads;
  I64 alarm;
};

template <typename Index>
SKUD_INLINE Index ThreadNumber() {
  return static_cast<Index>(blockIdx.x) * static_cast<Index>(blockDim.x) +
         static_cast<Index>(threadIdx.x);
}

// The threads share the indices out.
template <typename T, typename Indices, typename Index, int kRank, int kDim>
SKUD_INLINE void CheckTerms(const IndexAddArguments<T, Indices, Index, kRank, kDim>& arguments) {
  for (I64 term = ThreadNumber<Index>(); term < arguments.terms; term += arguments.threads) {
    if (!IsWithin<I64>(arguments.indices[term * arguments.index_step], arguments.places))
      RaiseAlarm(arguments.alarm);
  }
}

// A thread lists the terms of one place, in order.
template <typename T, typename Indices, typename Index, int kRank, int kDim>
SKUD_INLINE void LinkTerms(const IndexAddArguments<T, Indices, Index, kRank, kDim>& arguments) {
  const auto place = ThreadNumber<Index>();
  if (place >= arguments.places) return;
  I64 first = -1;
  for (Index term = arguments.terms - 1; term >= 0; --term) {
    if (arguments.indices[term * arguments.index_step] != place) continue;
    arguments.links[arguments.places + term] = first;
    first = term;
  }
  arguments.links[place] = first;
}

// Adds each element's terms in order. It follows the links if there are any, and else searches.
template <bool kLinked, typename T, typename Indices, typename Index, int kRank, int kDim>
SKUD_INLINE void AddInOrder(const IndexAddArguments<T, Indices, Index, kRank, kDim>& arguments) {
  const auto thread = ThreadNumber<Index>();
  if (thread >= arguments.threads) return;
  auto at = Unravel<kRank>(thread, arguments.extents);
  const Index place = at[kDim];
  Math<T> sum = Widen(arguments.x[Dot<kRank>(at, arguments.x_strides)]);
  const auto add = [&](I64 term) {
    at[kDim] = static_cast<Index>(term);
    sum = math::Plus(sum, Widen(arguments.source[Dot<kRank>(at, arguments.source_strides)]));
  };
  if constexpr (kLinked) {
    for (I64 term = arguments.links[place]; term >= 0;
         term = arguments.links[arguments.places + term])
      add(term);
  } else {
    for (Index term = 0; term < arguments.terms; ++term) {
      if (arguments.indices[term * arguments.index_step] == place) add(term);
    }
  }
  arguments.out[thread] = Narrow<T>(sum);
  CheckTerms(arguments);
}

// The hardware's atomic of f32 takes subnormals for zero. That cannot show in a sum with a term of
// 2^-100 or more, so only smaller terms go the long way.
template <typename T>
SKUD_INLINE void AddTo(T* sum, T term) {
  if constexpr (kIsSame<T, F32>) {
    if (math::Abs(term) < 0x1p-100F) {
      U32* const word = reinterpret_cast<U32*>(sum);
      for (U32 seen = *word;;) {
        const U32 guess = seen;
        const U32 added = BitCast<U32>(BitCast<F32>(guess) + term);
        if (term == 0 && added == guess) return;
        seen = atomicCAS(word, guess, added);
        if (seen == guess) return;
      }
    }
  }
  using Word = math::Wrapping<T>;
  atomicAdd(reinterpret_cast<Word*>(sum), static_cast<Word>(term));
}

// Into an output that already holds x.
template <typename T, typename Indices, typename Index, int kRank, int kDim>
SKUD_INLINE void AddAtomically(const IndexAddArguments<T, Indices, Index, kRank, kDim>& arguments) {
  const auto thread = ThreadNumber<Index>();
  if (thread >= arguments.threads) return;
  auto at = Unravel<kRank>(thread, arguments.extents);
  const T term = arguments.source[Dot<kRank>(at, arguments.source_strides)];
  const I64 place = arguments.indices[at[kDim] * arguments.index_step];
  if (!IsWithin<I64>(place, arguments.places)) return RaiseAlarm(arguments.alarm);
  at[kDim] = static_cast<Index>(place);
  AddTo(arguments.out + Dot<kRank>(at, arguments.out_strides), term);
}

}  // namespace skud::device
