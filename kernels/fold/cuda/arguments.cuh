#pragma once

#include "kernels/fold/cuda/folding.cuh"

namespace skud::device {

// What every launch of the reduce and columns families is told. A row may be split into parts,
// whose states are stored and then joined in a fixed order.
template <typename T, typename Result, typename Index, int kOuter, int kInner>
struct FoldArguments {
  Result* out;
  const T* in;
  T* weight;
  T* bias;
  U8* states;
  const Array<Divisor<Index>, kOuter>& outer;
  const Array<Index, kOuter>& out_strides;
  const Array<Index, kOuter>& in_strides;
  RowShape<Index, kInner> shape;
  const Array<Index, 3>& steps;  // Along a row: of the output, the weight and the bias.
  const Divisor<Index>& rows;
  Index teams;
  I64 count;  // A row's elements.
  Math<T> eps;

  SKUD_INLINE const T* InAt(Index row) const {
    return in + Dot<kOuter>(Unravel<kOuter>(row, outer), in_strides);
  }

  SKUD_INLINE Result* OutAt(Index row) const {
    return out + Dot<kOuter>(Unravel<kOuter>(row, outer), out_strides);
  }

  // Neighbouring threads reach neighbouring states: of one part if they take rows abreast, and
  // otherwise of one row.
  template <typename State, bool kAbreast>
  SKUD_INLINE State* StateAt(Index row, Index part) const {
    return reinterpret_cast<State*>(states) +
           (kAbreast ? part * rows[0] + row : row * shape.parts + part);
  }
};

}  // namespace skud::device
