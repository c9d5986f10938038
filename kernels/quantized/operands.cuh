#pragma once

#include "kernels/common/portable/base.cuh"

namespace skud::portable {

// A quantised product's arguments are `out`; `x`, with its `x_step` along a row, and in `rows` an
// extent and a stride for each dim of rows; `codes`, whose `code_strides` end with where the first
// lies in its byte; `flip`, which makes a code unsigned, and `zero`; `scales` and `offsets`, with
// `scale_strides` and `offset_strides`; the extents `m`, `n`, `groups` and `group`; and a Then's.

SKUD_INLINE auto* RowOfX(const auto& a, I64 row) {
  const auto* x = a.x;
  for (int d = 0; row > 0; row /= a.rows[d], d += 2) x += row % a.rows[d] * a.rows[d + 1];
  return x;
}

template <int kBits>
SKUD_INLINE U32 CodeAt(const auto& a, const U8* codes, I64 column, I64 term) {
  const I64 place = a.code_strides[2] + column * a.code_strides[0] + term * a.code_strides[1];
  return kBits == 4 ? codes[place >> 1] >> (place & 1) * 4 & 15
                    : codes[place] ^ static_cast<U32>(a.flip);
}

// What math=i8 divides a block of x by, given the bits of its largest magnitude. Whole numbers that
// are bytes already stay as they are, so a product of integers is exact. It is NaN if any term is
// not finite.
SKUD_INLINE F32 ScaleOfBlock(U32 largest, bool are_bytes) {
  if (largest >= 0x7F800000) return BitCast<F32>(0x7FFFFFFF);
  return are_bytes ? 1 : Max(BitCast<F32>(largest) / 127, 0x1p-126F);
}

// To the nearest whole number, for magnitudes up to 2^22.
template <typename M>
SKUD_INLINE M Whole(M x) {
  return x + 0x1.8p23F - 0x1.8p23F;
}

}  // namespace skud::portable
