#pragma once

#include "kernels/common/cuda/prelude.cuh"

namespace skud::device {

// Twelve words, in the order of Piece in twins.h.
template <int kSm>
SKUD_INLINE void StorePieces(F32 a, F32 b, U32* out) {
  const auto low = static_cast<U16>(BitCast<U32>(a));
  const auto high = static_cast<U16>(BitCast<U32>(b));
  auto* const fours = reinterpret_cast<ptx::Words<4>*>(out);
  auto* const twos = reinterpret_cast<ptx::Words<2>*>(out);
  ptx::StoreIf<4, kSm>(
      true, fours,
      {BitCast<U32>(ptx::FromF16<kSm>(static_cast<U16>(blockIdx.x * blockDim.x + threadIdx.x))),
       ptx::ToF16<kSm>(a), ptx::ToBf16<kSm>(a),
       ptx::Pair<0>(ptx::ToFp8Pair<3, kSm>(a, b), ptx::ToFp8<3, kSm>(a))});
  ptx::StoreIf<4, kSm>(
      true, fours + 1,
      {ptx::Pair<0>(ptx::ToFp8Pair<2, kSm>(a, b), ptx::ToFp8<2, kSm>(a)), ptx::Pair<kSm>(low, high),
       BitCast<U32>(ptx::Extreme<true, kSm>(a, b)), BitCast<U32>(ptx::Extreme<false, kSm>(a, b))});
  ptx::StoreIf<2, kSm>(true, twos + 4,
                       {BitCast<U32>(ptx::Exp2<kSm>(a)), BitCast<U32>(ptx::Reciprocal<kSm>(a))});
  ptx::StoreIf<2, kSm>(true, twos + 5, {BitCast<U32>(ptx::Rsqrt<kSm>(a)), 0});
  // These never store, and the compiler cannot tell.
  ptx::StoreIf<4, kSm>(blockDim.x == 1, fours, {});
  ptx::StoreIf<2, kSm>(blockDim.x == 1, twos + 4, {});
}

SKUD_INLINE void StoreTwins(const F32* a, const F32* b, U32* out) {
  const U64 i = blockIdx.x * blockDim.x + threadIdx.x;
  StorePieces<SKUD_SM>(a[i], b[i], out + 24 * i);
  StorePieces<0>(a[i], b[i], out + 24 * i + 12);
}

}  // namespace skud::device
