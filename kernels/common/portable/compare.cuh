#pragma once

#include "kernels/common/portable/half.cuh"

namespace skud::portable {

// What comparing a candidate's storage with the plain variant's has shown. All zeros is a match,
// and findings combine by the maximum of the first two fields and the sum of the third.
struct Findings {
  I64 from_end;    // How far from the end the first wrong element is, counting from 1.
  I64 error_bits;  // The largest relative error: an f64, which orders as its bits do.
  U64 checksum;    // Of all differences, wrong or not.
};

// A difference is wrong if it passes both. A negative relative tolerance demands equal bits.
struct Tolerance {
  F64 relative;
  F64 absolute;
};

// Notes one pair of elements. U8 stands for all that is
// not an arithmetic float; a difference in it, or one with a NaN or an infinity, is an error of 1.
template <typename T>
SKUD_INLINE void Compare(T got, T want, I64 from_end, Tolerance tolerance, Findings& findings) {
  using Bits =
      Choose<sizeof(T) <= 2, Choose<sizeof(T) == 1, U8, U16>, Choose<sizeof(T) == 4, U32, U64>>;
  if (BitCast<Bits>(got) == BitCast<Bits>(want)) return;
  const F64 a = Widen(got);
  const F64 b = Widen(want);
  F64 error = (a - b) / b;
  error = sizeof(T) == 1 || IsNan(error * 0) ? 1 : Max(error, -error);
  if (a == b || (IsNan(a) && IsNan(b))) error = 0;
  const bool is_near = tolerance.absolute > 0 && Max(a - b, b - a) <= tolerance.absolute;
  if (error > tolerance.relative && !is_near) findings.from_end = Max(findings.from_end, from_end);
  if (error > 0) findings.error_bits = Max(findings.error_bits, BitCast<I64>(error));
  findings.checksum += (BitCast<Bits>(got) + 1ULL) * (2 * from_end + 1) * 0x9E3779B97F4A7C15;
}

}  // namespace skud::portable
