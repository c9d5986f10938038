#pragma once

#include "kernels/chain/cpu/then.simd.h"
#include "kernels/common/cpu/nest.simd.h"
#include "kernels/gemm/cpu/long_sums.simd.h"
#include "kernels/gemm/cpu/packer.simd.h"

// GEMM of very few rows, which is bound by reading B, and so reads it where it lies. A task owns
// kRows rows by `block_columns` of the output, and goes through K `depth` terms at a time.
//
// The arguments are as in tiles.simd.h. A GEMM of very few columns can be run as its transpose.

namespace skud::simd {

template <typename T, int kRows, bool kIsTransposed, typename Then>
struct Skinny {
  using Pack = Packer<T, false>;
  using M = Math<T>;
  using V = Vec<M>;
  static constexpr int kCount = kLanes<V>;
  static constexpr int kAtOnce = 4;  // Runs of B.

  // For a B whose columns are contiguous: dot products.
  static SKUD_FORCED void AddColumns(const M* a, I64 a_pitch, const T* b, I64 stride, I64 terms,
                                     I64 columns, I64 ahead, M* sums, I64 pitch) {
    for (I64 j = 0; j < columns; j += kAtOnce) {
      const T* runs[kAtOnce];
      V dots[kRows][kAtOnce] = {};
      SKUD_UNROLLED
      for (int c = 0; c < kAtOnce; ++c) runs[c] = b + Min(j + c, columns - 1) * stride;
      const auto add = [&](I64 k, I64 some) SKUD_LAMBDA {
        SKUD_UNROLLED
        for (int c = 0; c < kAtOnce; ++c) {
          Prefetch(runs[c] + k, ahead);
          const V column = Pack::AlongK(runs[c] + k, 1, some);
          SKUD_UNROLLED
          for (int i = 0; i < kRows; ++i)
            dots[i][c] = MulAdd(Load<V>(a + i * a_pitch + k), column, dots[i][c]);
        }
      };
      I64 k = 0;
      for (; k + kCount <= terms; k += kCount) add(k, kCount);
      if (k < terms) add(k, terms - k);
      SKUD_UNROLLED
      for (int i = 0; i < kRows * kAtOnce; ++i)
        sums[i / kAtOnce * pitch + j + i % kAtOnce] += SumAcross(dots[i / kAtOnce][i % kAtOnce])[0];
    }
  }

  // For a B whose rows are contiguous: multiples of them, summed in `stretch` and then added.
  static SKUD_FORCED void AddRows(const M* a, I64 a_pitch, const T* b, I64 stride, I64 terms,
                                  I64 columns, I64 ahead, M* sums, I64 pitch) {
    M* const stretch = sums + 2 * kRows * pitch;
    const auto add = [&]<int kTerms>(I64 k, Sequence<kTerms> /*terms*/) SKUD_LAMBDA {
      V factors[kRows][kTerms];
      SKUD_UNROLLED
      for (int i = 0; i < kRows * kTerms; ++i)
        factors[i / kTerms][i % kTerms] = Splat<V>(a[i / kTerms * a_pitch + k + i % kTerms]);
      for (I64 j = 0; j < columns; j += kCount) {
        V row[kTerms];
        SKUD_UNROLLED
        for (int t = 0; t < kTerms; ++t) {
          Prefetch(b + (k + t) * stride + j, ahead);
          row[t] = Pack::AlongK(b + (k + t) * stride + j, 1, columns - j);
        }
        SKUD_UNROLLED
        for (int i = 0; i < kRows; ++i) {
          V sum = k == 0 ? V{} : Load<V>(stretch + i * pitch + j);
          SKUD_UNROLLED
          for (int t = 0; t < kTerms; ++t) sum = MulAdd(factors[i][t], row[t], sum);
          if (k + kTerms == terms) Store(sums + i * pitch + j, Load<V>(sums + i * pitch + j) + sum);
          Store(stretch + i * pitch + j, sum);
        }
      }
    };
    I64 k = 0;
    for (; k + kAtOnce <= terms; k += kAtOnce) add(k, Sequence<kAtOnce>{});
    for (; k < terms; ++k) add(k, Sequence<1>{});
  }

  // Scratch memory holds A's rows, the block's sums, their totals, and a stretch's sums.
  template <bool kByColumns, typename Arguments>
  static SKUD_FORCED void Run(const Arguments& a, I64 begin, I64 end, void* scratch) {
    M* const packed_a = static_cast<M*>(scratch);
    M* const sums = packed_a + kRows * a.depth;
    const I64 pitch = a.block_columns;
    Odometer<5> block(a.nest, 0, begin);
    for (I64 task = begin; task < end; ++task, block.Next()) {
      const I64 rows = Min<I64>(kRows, a.m - block.position(3));
      const I64 columns = Min(a.block_columns, a.n - block.position(4));
      for (I64 i = 0; i < kRows * pitch; i += kCount) Store(sums + i, V{});
      for (I64 k = 0; k < a.k; k += a.depth) {
        const I64 terms = Min(a.depth, a.k - k);
        if (k > 0) BankLongSums(sums, kRows * pitch, k / a.depth, a.period, k + terms == a.k);
        const T* const b = a.b + block.position(2) + k * a.b_strides[0];
        Pack::Rows(a.a + block.position(1) + k * a.a_strides[1], a.a_strides[0], a.a_strides[1],
                   rows, terms, packed_a, a.depth, kRows);
        if constexpr (kByColumns) {
          AddColumns(packed_a, a.depth, b, a.b_strides[1], terms, columns, a.ahead, sums, pitch);
        } else {
          AddRows(packed_a, a.depth, b, a.b_strides[0], terms, columns, a.ahead, sums, pitch);
        }
      }
      const I64 column = block.position(kIsTransposed ? 3 : 4);
      const I64 row = (block.position(0) - column) / a.out_pitch;
      if constexpr (kIsTransposed) {
        for (I64 i = 0; i < rows; ++i)
          FinishColumn<Then>(a, sums + i * pitch, {row, columns, column + i, 1});
      } else {
        FinishPatch<Then>(a, sums, pitch, {row, rows, column, columns});
      }
    }
  }
};

}  // namespace skud::simd
