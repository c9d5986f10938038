#pragma once

#include "kernels/simd/source/epilogue.h"
#include "kernels/simd/source/long_sums.h"
#include "kernels/simd/source/lookahead.h"
#include "kernels/simd/source/nest.h"
#include "kernels/simd/source/panels.h"

// GEMM by register tiles of kRows rows and kVectors vectors.
//
// A task owns a block of the output, and goes through K `depth` terms at a time. It packs that much
// of B into panels, which stay in the second cache. Then it packs kRows rows of A, which stay in
// the first, and runs them along every panel. Each stretch of K is summed from zero and then added
// to the rest, so the order of summation depends on `depth` alone. For a few rows,
// packing B may cost more than it saves, so whole panels can be read where they lie.
//
// The nest's tensors are the output, A, B, and the block's first row and column. `a_strides` and
// `b_strides` are of the rows and the columns.

namespace skud::simd {

// The most words of K at a time.
constexpr I64 kMostDepth = 512;

template <typename T, int kRows, int kVectors, bool kPairs, typename Activation>
struct Tiles {
  using Pack = Packer<T, kPairs>;
  using Word = typename Pack::Word;
  using M = Math<T>;
  using V = Vec<M>;
  static constexpr int kCount = kLanes<V>;
  static constexpr int kWidth = kVectors * kCount;
  static constexpr I64 kPitch = kMostDepth + kLineBytes / kSize<Word>;  // Of A's packed rows.
  // Words of K between two steps of the lookaheads, and in a turn of the loop over a packed panel.
  // AVX2's tiles are so small that the loop's own instructions and a prefetch cost a fifth.
  static constexpr I64 kStretch = kBytes == 32 ? 64 : 32;
  static constexpr int kAtOnce = kBytes == 32 ? 4 : 1;

  // Of one word of K.
  static SKUD_FORCED void AddProducts(const Word* a, const Word* b, V (&tile)[kRows][kVectors]) {
    Vec<Word> columns[kVectors];
    SKUD_UNROLLED
    for (int v = 0; v < kVectors; ++v) columns[v] = Load<Vec<Word>>(b + v * kCount);
    SKUD_UNROLLED
    for (int i = 0; i < kRows; ++i) {
      const auto factor = Splat<Vec<Word>>(a[i * kPitch]);
      SKUD_UNROLLED
      for (int v = 0; v < kVectors; ++v) {
        if constexpr (kPairs) {
          tile[i][v] = AddPairProducts(factor, columns[v], tile[i][v]);
        } else {
          AddProduct(factor, columns[v], tile[i][v]);
        }
      }
    }
  }

  // Where a tile's results will go, so that it is there when they are done.
  template <typename Element>
  static SKUD_FORCED void PrefetchTile(const Element* first, I64 rows, I64 pitch) {
    for (I64 r = 0; r < rows; ++r) {
      SKUD_UNROLLED
      for (I64 byte = 0; byte < kWidth * kSize<Element>; byte += kLineBytes)
        Prefetch(first + r * pitch, byte);
    }
  }

  // Adds the tile's products to `sums`, or if `is_first` sets them.
  static SKUD_APART void Multiply(const Word* a, const Word* b, I64 b_pitch, I64 words, M* sums,
                                  I64 pitch, bool is_first, Lookahead& next_a, Lookahead& next_b) {
    V tile[kRows][kVectors];
    SKUD_UNROLLED
    for (int i = 0; i < kRows * kVectors; ++i) tile[i / kVectors][i % kVectors] = V{};
    while (words > 0) {
      next_a.Step();
      next_b.Step();
      const Word* const stop = a + Min(words, kStretch);
      words -= kStretch;
      if constexpr (kAtOnce > 1) {
        for (; b_pitch == kWidth && stop - a >= kAtOnce; a += kAtOnce, b += kAtOnce * kWidth) {
          SKUD_UNROLLED
          for (int w = 0; w < kAtOnce; ++w) AddProducts(a + w, b + w * kWidth, tile);
        }
      }
      for (; a < stop; ++a, b += b_pitch) {
        SKUD_UNROLLED
        for (I64 byte = 0; byte < kVectors * kBytes; byte += kLineBytes)
          PrefetchNear(b, 8 * b_pitch * kSize<Word> + byte);
        AddProducts(a, b, tile);
      }
    }
    SKUD_UNROLLED
    for (int i = 0; i < kRows; ++i, sums += pitch) {
      SKUD_UNROLLED
      for (int v = 0; v < kVectors; ++v)
        Store(sums + v * kCount, is_first ? tile[i][v] : Load<V>(sums + v * kCount) + tile[i][v]);
    }
  }

  // A block of `rows` by `columns`, if either of its dims is contiguous.
  static SKUD_FORCED Lookahead Ahead(const T* first, const I64 (&strides)[2], I64 rows, I64 columns,
                                     I64 steps) {
    if (strides[1] == 1) return {first, rows, columns * kSize<T>, strides[0] * kSize<T>, steps};
    if (strides[0] == 1) return {first, columns, rows * kSize<T>, strides[1] * kSize<T>, steps};
    return {};
  }

  // Scratch memory holds A's rows, B's panels, the block's sums, and for a long K their totals.
  template <typename Arguments>
  static SKUD_FORCED void Run(const Arguments& a, I64 begin, I64 end, void* scratch) {
    Word* const packed_a = static_cast<Word*>(scratch);
    Word* const packed_b = packed_a + kRows * kPitch;
    const I64 panel_pitch = a.depth / Pack::kTermsPerWord * kWidth;
    M* const all_sums = reinterpret_cast<M*>(packed_b + a.block_columns / kWidth * panel_pitch);
    const I64 pitch = a.block_columns;

    Odometer<5> next(a.nest, 0, begin);
    for (I64 task = begin; task < end; ++task) {
      T* const out = a.out + next.position(0);
      const T* const left = a.a + next.position(1);
      const T* const right = a.b + next.position(2);
      const T* const bias = a.bias + next.position(4) * a.bias_step;
      const I64 rows = Min(a.block_rows, a.m - next.position(3));
      const I64 columns = Min(a.block_columns, a.n - next.position(4));
      next.Next();
      I64 k = 0;
      do {
        const I64 terms = Min(a.depth, a.k - k);
        const I64 words = CeilDiv(terms, Pack::kTermsPerWord);
        const bool is_last = k + terms == a.k;
        if (k > 0) TendLongSums(all_sums, a.block_rows * pitch, k / a.depth, a.period, is_last);
        const I64 steps = CeilDiv(columns, kWidth) * Max<I64>(CeilDiv(words, kStretch), 1);
        const I64 later_terms = Min(a.depth, is_last ? a.k : a.k - k - terms);
        const T* const stretch = right + k * a.b_strides[0];
        const I64 in_place = a.reads_b_in_place != 0 ? columns / kWidth * kWidth : 0;
        Pack::template Panels<kWidth>(stretch + in_place, a.b_strides[0], a.b_strides[1], terms,
                                      columns - in_place, packed_b, panel_pitch);
        Lookahead next_b =
            Ahead(is_last ? a.b + next.position(2) : right + (k + terms) * a.b_strides[0],
                  a.b_strides, later_terms, columns, steps * CeilDiv(rows, kRows));
        for (I64 i = 0; i < rows; i += kRows) {
          const T* const from = left + i * a.a_strides[0] + k * a.a_strides[1];
          const I64 some = Min<I64>(rows - i, kRows);
          Pack::Rows(from, a.a_strides[0], a.a_strides[1], some, terms, packed_a, kPitch, kRows);
          const T* const after = i + kRows < rows ? from + kRows * a.a_strides[0]
                                 : is_last        ? a.a + next.position(1)
                                                  : left + (k + terms) * a.a_strides[1];
          Lookahead next_a = Ahead(after, a.a_strides, kRows, terms, steps);
          M* const sums = all_sums + (a.k > a.depth ? i * pitch : 0);
          for (I64 j = 0; j < columns; j += kWidth) {
            const Word* const panel = j < in_place
                                          ? reinterpret_cast<const Word*>(stretch + j)
                                          : packed_b + (j - in_place) / kWidth * panel_pitch;
            if (a.k > a.depth) PrefetchTile(sums + j, some, pitch);
            if (is_last) PrefetchTile(out + i * a.n + j, some, a.n);
            Multiply(packed_a, panel, j < in_place ? a.b_strides[0] : kWidth, words, sums + j,
                     pitch, k == 0, next_a, next_b);
          }
          for (I64 r = 0; is_last && r < some; ++r) {
            FinishSums<Activation>(sums + r * pitch, columns, bias, a.bias_step,
                                   out + (i + r) * a.n, 1);
          }
        }
        k += terms;
      } while (k < a.k);
    }
  }
};

}  // namespace skud::simd
