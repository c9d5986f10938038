#pragma once

#include "kernels/fold/cuda/arguments.cuh"

// The columns family: reductions whose rows lie side by side in memory. Chunks are single elements.

namespace skud::device {

// A thread takes one part of kLanes rows, as aligned vectors. If that is kWhole it finishes them,
// and otherwise it stores their states.
template <Reducing Fold, int kLanes, int kDepth, int kThreads, bool kWhole, typename T,
          typename Result, typename Index, int kOuter, int kInner>
SKUD_INLINE void FoldColumns(const FoldArguments<T, Result, Index, kOuter, kInner>& arguments) {
  using State = typename Fold::State;
  const RowShape<Index, kInner>& shape = arguments.shape;
  const Index thread = static_cast<Index>(blockIdx.x) * kThreads + static_cast<Index>(threadIdx.x);
  if (thread >= arguments.teams / kLanes) return;
  const Index part = Divide(thread * kLanes, arguments.rows);
  const Index row = thread * kLanes - part * arguments.rows[0];
  const T* const in = arguments.InAt(row);
  const Index end = Min((part + 1) * shape.part_chunks, shape.chunks);

  Array<Running<Fold>, kLanes> states;
  SKUD_NO_UNROLL
  for (Index first = part * shape.part_chunks; first < end; first += kDepth) {
    Array<Vec<T, kLanes>, kDepth> vectors{};
    Batch<T, 1, kDepth, Index> column;
    SKUD_UNROLL
    for (int k = 0; k < kDepth; ++k) {
      column.places[k] = {0, first + k, first + k < end};
      const auto at = Unravel<kInner>(Min(first + k, end - 1), shape.extents);
      const T* const source = in + Dot<kInner>(at, shape.strides);
      if (column.places[k].exists) vectors[k] = Vec<T, kLanes>::Load(source);
    }
    SKUD_UNROLL
    for (int j = 0; j < kLanes; ++j) {
      SKUD_UNROLL
      for (int k = 0; k < kDepth; ++k) column.chunks[k] = Vec<T, 1>::Pack({vectors[k][j]});
      states[j].Add(Folding<Fold>::OfBatch(column));
    }
  }
  if constexpr (kWhole) {
    Result* const out = arguments.OutAt(row);
    SKUD_UNROLL
    for (int j = 0; j < kLanes; ++j)
      out[j * arguments.out_strides[kOuter - 1]] = Fold::Finish(states[j].Total(), arguments.count);
  } else {
    Vec<State, kLanes>::Generate([&](int j) {
      return states[j].Total();
    }).Store(arguments.template StateAt<State, true>(row, part));
  }
}

// Joins the states of parts that were stored abreast. Neighbouring threads take neighbouring rows,
// and each of a block's kGroups groups takes every kGroups-th part.
template <Reducing Fold, int kGroups, int kThreads, typename T, typename Result, typename Index,
          int kOuter, int kInner>
SKUD_INLINE void JoinAbreast(const FoldArguments<T, Result, Index, kOuter, kInner>& arguments,
                             void* shared) {
  using State = typename Fold::State;
  constexpr int kRows = kThreads / kGroups;
  constexpr int kDepth = 8;
  const auto group = static_cast<int>(threadIdx.x / kRows);
  const Index row =
      static_cast<Index>(blockIdx.x) * kRows + static_cast<Index>(threadIdx.x % kRows);
  const Index parts = row < arguments.rows[0] ? arguments.shape.parts : 0;
  State state = Fold::Empty();
  SKUD_NO_UNROLL
  for (Index first = group; first < parts; first += kDepth * kGroups) {
    Array<State, kDepth> batch;
    SKUD_UNROLL
    for (int k = 0; k < kDepth; ++k) {
      const Index part = first + k * kGroups;
      batch[k] = part < parts ? *arguments.template StateAt<State, true>(row, part) : Fold::Empty();
    }
    SKUD_UNROLL
    for (int k = 0; k < kDepth; ++k) state = Fold::Join(state, batch[k]);
  }
  State* const states = static_cast<State*>(shared) + threadIdx.x;
  *states = state;
  __syncthreads();
  if (group != 0 || parts == 0) return;
  for (int other = 1; other < kGroups; ++other) state = Fold::Join(state, states[other * kRows]);
  *arguments.OutAt(row) = Fold::Finish(state, arguments.count);
}

}  // namespace skud::device
