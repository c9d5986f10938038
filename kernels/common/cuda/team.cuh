#pragma once

#include "kernels/common/cuda/prelude.cuh"

// Work that a team of neighbouring threads does together, always in the same order. A team's size
// is a power of two. Every thread of the block must take part in each call.

namespace skud::device {

constexpr int kWarp = 32;

SKUD_INLINE int Lane() { return static_cast<int>(threadIdx.x % kWarp); }

// The value that another lane of this warp has.
template <typename T>
SKUD_INLINE T FromLane(const T& value, int lane) {
  auto words = BitCast<Array<U32, sizeof(T) / 4>>(value);
  SKUD_UNROLL
  for (U32& word : words.items) word = __shfl_sync(0xFFFFFFFF, word, lane);
  return BitCast<T>(words);
}

struct Adding {
  SKUD_INLINE auto operator()(auto a, auto b) const { return a + b; }
};

// The join of a value from each of kCount neighbouring lanes, in all of them. It must commute.
template <int kCount, typename T>
SKUD_INLINE T JoinLanes(T value, auto join) {
  SKUD_UNROLL
  for (int apart = 1; apart < kCount; apart *= 2) {
    auto words = BitCast<Array<U32, sizeof(T) / 4>>(value);
    SKUD_UNROLL
    for (U32& word : words.items) word = __shfl_xor_sync(0xFFFFFFFF, word, apart);
    value = join(value, BitCast<T>(words));
  }
  return value;
}

// The join of the team's states, in every thread, by a Folding of folding.cuh. A team of several
// warps needs a state of `shared` for each warp of the block.
template <typename Folding, int kTeam, typename State>
SKUD_INLINE State JoinTeam(State state, State* shared) {
  if constexpr (kTeam > 1) state = Folding::template OfLanes<Min(kTeam, kWarp)>(state);
  if constexpr (kTeam > kWarp) {
    constexpr int kWarps = kTeam / kWarp;
    if (Lane() == 0) shared[threadIdx.x / kWarp] = state;
    __syncthreads();
    state =
        Folding::template OfLanes<kWarps>(shared[threadIdx.x / kTeam * kWarps + Lane() % kWarps]);
    __syncthreads();
  }
  return state;
}

// What comes before a thread in its team, and the whole team's total.
template <typename State>
struct Prefix {
  State before;
  State total;
};

// For a team within one warp.
template <typename Fold, int kTeam, typename State>
SKUD_INLINE Prefix<State> ScanLanes(State state) {
  if constexpr (kTeam == 1) {
    return {Fold::Empty(), state};
  } else {
    const int lane = Lane();
    const int member = lane % kTeam;
    SKUD_UNROLL
    for (int apart = 1; apart < kTeam; apart *= 2) {
      const State earlier = FromLane(state, Max(lane - apart, 0));
      if (member >= apart) state = Fold::Join(earlier, state);
    }
    const State before = FromLane(state, Max(lane - 1, 0));
    return {member == 0 ? Fold::Empty() : before, FromLane(state, lane | (kTeam - 1))};
  }
}

// kCount scans at once, so that they share their barriers. A team of several warps needs kCount
// states of `shared` for each warp of the block.
template <typename Fold, int kTeam, typename State, int kCount>
SKUD_INLINE Array<Prefix<State>, kCount> ScanTeam(const Array<State, kCount>& states,
                                                  State* shared) {
  Array<Prefix<State>, kCount> prefixes;
  SKUD_UNROLL
  for (int i = 0; i < kCount; ++i) prefixes[i] = ScanLanes<Fold, Min(kTeam, kWarp)>(states[i]);
  if constexpr (kTeam > kWarp) {
    constexpr int kWarps = kTeam / kWarp;
    const int lane = Lane();
    const int warp = static_cast<int>(threadIdx.x / kWarp);
    SKUD_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (lane == 0) shared[warp * kCount + i] = prefixes[i].total;
    }
    __syncthreads();
    SKUD_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const auto warps =
          ScanLanes<Fold, kWarps>(shared[(warp / kWarps * kWarps + lane % kWarps) * kCount + i]);
      prefixes[i] = {Fold::Join(FromLane(warps.before, warp % kWarps), prefixes[i].before),
                     warps.total};
    }
    __syncthreads();
  }
  return prefixes;
}

}  // namespace skud::device
