#pragma once

#include "kernels/common/cpu/memory.simd.h"
#include "kernels/common/portable/bank.cuh"

namespace skud::simd {

// Keeps a GEMM's sums accurate over a very long K. It is called before each stretch of K is added
// to `count` sums, after which there is room for as many totals. Every `period` stretches it banks
// the sums in those, and before the last it takes them back.
template <typename M>
SKUD_APART void BankLongSums(M* sums, I64 count, I64 stretch, I64 period, bool is_last) {
  using V = Vec<M>;
  if (stretch < period || (stretch % period != 0 && !is_last)) return;
  for (M* sum = sums; sum < sums + count; sum += kLanes<V>) {
    V total = stretch == period ? V{} : Load<V>(sum + count);
    V recent = Load<V>(sum);
    Bank(total, recent);
    Store(sum + count, total);
    Store(sum, is_last ? total : recent);
  }
}

}  // namespace skud::simd
