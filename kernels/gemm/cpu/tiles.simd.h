#pragma once

#include "kernels/chain/cpu/then.simd.h"
#include "kernels/common/cpu/nest.simd.h"
#include "kernels/gemm/cpu/long_sums.simd.h"
#include "kernels/gemm/cpu/register_tile.simd.h"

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

template <typename T, int kRows, int kVectors, bool kPairs, typename Then>
class Tiles {
 public:
  template <typename Arguments>
  static SKUD_FORCED void Run(const Arguments& a, I64 begin, I64 end, void* scratch) {
    const Buffers buffers = BuffersIn(a, scratch);
    Odometer<5> at(a.nest, 0, begin);
    for (I64 task = begin; task < end; ++task) {
      Block block{.left = a.a + at.position(1),
                  .right = a.b + at.position(2),
                  .row = (at.position(0) - at.position(4)) / a.n,
                  .column = at.position(4),
                  .rows = Min(a.block_rows, a.m - at.position(3)),
                  .columns = Min(a.block_columns, a.n - at.position(4))};
      at.Next();
      block.next_left = a.a + at.position(1);
      block.next_right = a.b + at.position(2);
      I64 k = 0;
      do {
        const I64 terms = Min(a.depth, a.k - k);
        AddStretch(a, buffers, block, k, terms);
        k += terms;
      } while (k < a.k);
    }
  }

 private:
  using Tile = RegisterTile<T, kRows, kVectors, kPairs>;
  using Pack = typename Tile::Pack;
  using Word = typename Tile::Word;
  using M = typename Tile::M;
  static constexpr int kWidth = Tile::kWidth;

  // In scratch memory. For a long K, the sums are followed by their totals.
  struct Buffers {
    Word* rows_of_a;
    Word* panels_of_b;
    I64 panel_pitch;
    M* sums;
  };

  struct Block {
    const T* left;
    const T* right;
    I64 row;  // Counted through the batch.
    I64 column;
    I64 rows;
    I64 columns;
    const T* next_left = nullptr;  // Of the next task, to be prefetched.
    const T* next_right = nullptr;
  };

  static SKUD_FORCED Buffers BuffersIn(const auto& a, void* scratch) {
    Word* const rows = static_cast<Word*>(scratch);
    Word* const panels = rows + kRows * Tile::kPitch;
    const I64 pitch = a.depth / Pack::kTermsPerWord * kWidth;
    return {rows, panels, pitch, reinterpret_cast<M*>(panels + a.block_columns / kWidth * pitch)};
  }

  // A block of `rows` by `columns`, if either of its dims is contiguous.
  static SKUD_FORCED Lookahead Ahead(const T* first, const I64 (&strides)[2], I64 rows, I64 columns,
                                     I64 steps) {
    if (strides[1] == 1) return {first, rows, columns * kSize<T>, strides[0] * kSize<T>, steps};
    if (strides[0] == 1) return {first, columns, rows * kSize<T>, strides[1] * kSize<T>, steps};
    return {};
  }

  // Adds `terms` of K from `k` on to the block's sums. The last stretch also writes the output.
  static SKUD_FORCED void AddStretch(const auto& a, const Buffers& buffers, const Block& block,
                                     I64 k, I64 terms) {
    const I64 pitch = a.block_columns;
    const I64 words = CeilDiv(terms, Pack::kTermsPerWord);
    const bool is_last = k + terms == a.k;
    if (k > 0) BankLongSums(buffers.sums, a.block_rows * pitch, k / a.depth, a.period, is_last);

    const T* const stretch = block.right + k * a.b_strides[0];
    const I64 in_place = a.reads_b_in_place != 0 ? block.columns / kWidth * kWidth : 0;
    Pack::template Panels<kWidth>(stretch + in_place, a.b_strides[0], a.b_strides[1], terms,
                                  block.columns - in_place, buffers.panels_of_b,
                                  buffers.panel_pitch);

    // While one row of tiles is multiplied, its lookaheads take this many steps.
    const I64 steps = CeilDiv(block.columns, kWidth) * Max<I64>(CeilDiv(words, Tile::kStretch), 1);
    Lookahead next_b = Ahead(is_last ? block.next_right : stretch + terms * a.b_strides[0],
                             a.b_strides, Min(a.depth, is_last ? a.k : a.k - k - terms),
                             block.columns, steps * CeilDiv(block.rows, kRows));

    for (I64 i = 0; i < block.rows; i += kRows) {
      const T* const from = block.left + i * a.a_strides[0] + k * a.a_strides[1];
      const I64 rows = Min<I64>(block.rows - i, kRows);
      Pack::Rows(from, a.a_strides[0], a.a_strides[1], rows, terms, buffers.rows_of_a, Tile::kPitch,
                 kRows);
      const T* const after = i + kRows < block.rows ? from + kRows * a.a_strides[0]
                             : is_last              ? block.next_left
                                                    : block.left + (k + terms) * a.a_strides[1];
      Lookahead next_a = Ahead(after, a.a_strides, kRows, terms, steps);

      // With one stretch, every row of tiles can use the same sums.
      M* const sums = buffers.sums + (a.k > a.depth ? i * pitch : 0);
      for (I64 j = 0; j < block.columns; j += kWidth) {
        const Word* const panel =
            j < in_place ? reinterpret_cast<const Word*>(stretch + j)
                         : buffers.panels_of_b + (j - in_place) / kWidth * buffers.panel_pitch;
        if (a.k > a.depth) Tile::PrefetchPlace(sums + j, rows, pitch);
        if (is_last)
          PrefetchPatch<Then, kWidth>(a, {block.row + i, rows, block.column + j, kWidth});
        Tile::Multiply(buffers.rows_of_a, panel, j < in_place ? a.b_strides[0] : kWidth, words,
                       sums + j, pitch, k == 0, next_a, next_b);
      }
      if (is_last)
        FinishPatch<Then>(a, sums, pitch, {block.row + i, rows, block.column, block.columns});
    }
  }
};

}  // namespace skud::simd
