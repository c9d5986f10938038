#pragma once

#include "kernels/common/cpu/cast.simd.h"
#include "kernels/common/cpu/functions.simd.h"
// The vector forms of its math must come first.
#include "kernels/chain/operations.cuh"

// operations.cuh, for vectors.

namespace skud::simd {

using portable::As;
using portable::AsStored;
using portable::Flag;
using portable::Picked;

template <typename T, Vector V>
SKUD_FORCED Vec<Carrier<T>, kLanes<V>> CarriedLanes(V stored) {
  return Convert<Carrier<T>>(Decoded<T>(stored));
}

template <typename To, Vector V>
SKUD_FORCED Stored<To, kLanes<V>> AsStored(V value) {
  return Casting<Lane<V>, To>::Apply(To{}, value);
}

template <typename To, Vector V>
SKUD_FORCED Vec<Carrier<To>, kLanes<V>> As(V value) {
  return CarriedLanes<To>(AsStored<To>(value));
}

template <Vector V>
SKUD_FORCED Vec<I32, kLanes<V>> Flag(V holds) {
  using Flags = Vec<I32, kLanes<V>>;
  if constexpr (kSize<V> == kSize<Flags>) {
    return holds ? 1 : Flags{};
  } else {
    return Convert<I32>(BitCast<Ints<V>>(holds)) & 1;
  }
}

template <Vector C, Vector V>
SKUD_FORCED V Picked(C condition, V yes, V no) {
  return Convert<Lane<Ints<V>>>(condition) != 0 ? yes : no;
}

}  // namespace skud::simd
