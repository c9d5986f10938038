#pragma once

#include "kernels/chain/cpu/then.simd.h"
#include "kernels/gemm/cpu/long_sums.simd.h"
#include "kernels/gemm/cpu/panel_tile.simd.h"
#include "kernels/gemm/cpu/patches.simd.h"

namespace skud::simd {

// A product of patches and weights that are in panels.
//
// A unit is a block of `block_rows` by `unit_columns`, and neighbours along a row are done
// together. It goes through K a `span` at a time, whose rows stay in the second cache. Within that
// it takes a strip of columns `depth` terms at a time, which stay in the first cache while all the
// rows pass. So the weights are read once for each block, in order, and the next are prefetched
// meanwhile. The order of summation is that of tiles.simd.h.
template <typename T, int kRows, int kVectors, TileLayout kLayout, bool kCopies, typename Then>
class PanelProduct {
 public:
  static SKUD_FORCED void Run(const auto& a, I64 begin, I64 end, void* scratch) {
    const I64 across = CeilDiv(a.n, a.unit_columns);
    const I64 down = CeilDiv(a.m, a.block_rows);
    while (begin < end) {
      const I64 count = Min(end - begin, across - begin % across);
      const I64 row = begin / across % down * a.block_rows;
      const I64 last = Min((begin % across + count) * a.unit_columns, a.n);
      for (I64 column = begin % across * a.unit_columns; column < last; column += a.most_columns)
        DoBlock(a, begin / across / down,
                {row, Min(a.block_rows, a.m - row), column, Min(a.most_columns, last - column)},
                scratch);
      begin += count;
    }
  }

 private:
  using Tile = PanelTile<T, kRows, kVectors, kLayout>;
  using Form = PanelForm<T>;
  using M = Math<T>;
  using Term = typename Tile::Term;

  static constexpr int kWidth = Tile::kWidth;

  // Its last stretch. A short chain is applied to whole tiles while they are in registers.
  static SKUD_FORCED void FinishStrip(const auto& a, const Term* const* rows,
                                      const typename Tile::Tiling& tiling,
                                      const typename Tile::Stretch& stretch, M* sums,
                                      const Patch& strip) {
    I64 finished = 0;
    for (I64 tile = 0, row = 0; tile < tiling.count; row += tiling.RowsOf(tile++)) {
      // A few terms would be done before the memory came.
      if (stretch.terms >= 64)
        PrefetchPatch<Then, kWidth>(a,
                                    {strip.row + row, tiling.RowsOf(tile), strip.column, kWidth});
      if constexpr (Then::kIsShort && ThenLanes<Then, false>::kCount == Tile::kCount) {
        if (strip.columns == kWidth && tiling.RowsOf(tile) == kRows) {
          Tile::MultiplyTile(rows, tiling, tile, row, stretch, sums,
                             [&a, first = strip.row + row, column = strip.column](M* /*sums*/)
                                 SKUD_LAMBDA { return TileFinisher<Then>(a, first, column); });
          finished += kRows;
          continue;
        }
      }
      Tile::MultiplyTile(rows, tiling, tile, row, stretch, sums);
    }
    if (finished < strip.rows)
      FinishPatch<Then>(a, sums + finished * kWidth, kWidth,
                        {strip.row + finished, strip.rows - finished, strip.column, strip.columns});
  }

  // Scratch memory holds the sums, a pointer for each row, and the rows' copies or the terms'
  // offsets.
  static SKUD_FORCED void DoBlock(const auto& a, I64 group, const Patch& block, void* scratch) {
    M* const sums = static_cast<M*>(scratch);
    const auto** const rows = reinterpret_cast<const Term**>(sums + a.sums);
    void* const room = rows + CeilDiv(a.block_rows, 8) * 8;
    const typename Tile::Tiling tiling(block.rows);
    const auto* const x = a.x + group * a.x_strides[0];
    const I64 panel_size = Form::ElementsOf(a.k);
    const I64 last_panel = (a.n - 1) / Form::kColumns;
    const T* const weights = a.weights + group * (last_panel + 1) * panel_size;
    if constexpr (!kCopies) FindPatches(a, x, block.row, block.rows, rows);

    for (I64 first = 0; first < a.k; first += a.span) {
      const I64 end = Min(first + a.span, a.k);
      if constexpr (kCopies) {
        CopyPatches(a, x, block.row, block.rows, first, end - first, static_cast<Term*>(room),
                    a.copy_pitch);
        for (I64 i = 0; i < block.rows; ++i) rows[i] = static_cast<Term*>(room) + i * a.copy_pitch;
      } else if constexpr (kLayout.row_step == 0) {
        FindTerms(a, first, end - first, static_cast<I64*>(room));
      }
      for (I64 j = 0; j < block.columns; j += kWidth) {
        const I64 panel = (block.column + j) / Form::kColumns;
        M* const own = sums + (a.k > a.span ? j / kWidth * a.strip_sums : 0);
        // Where the weights go on after this strip's span, from where it begins.
        const I64 next = j + kWidth < block.columns ? Tile::kPanels * panel_size
                         : end < a.k ? a.span * Form::kColumns - j / Form::kColumns * panel_size
                                     : Tile::kPanels * panel_size - first * Form::kColumns;
        for (I64 k = first; k < end; k += a.depth) {
          typename Tile::Stretch stretch{.terms = Min(a.depth, end - k),
                                         .sets = k == 0,
                                         .first = kCopies || kLayout.row_step == 0 ? k - first : k,
                                         .offsets = static_cast<const I64*>(room)};
          stretch.ahead = kSize<T> * (k + a.depth < end ? a.depth * Form::kColumns
                                                        : next - (k - first) * Form::kColumns);
          for (int p = 0; p < Tile::kPanels; ++p)
            stretch.panels[p] =
                weights + Min(panel + p, last_panel) * panel_size + k * Form::kColumns;
          const bool is_last = k + stretch.terms == a.k;
          if (k >= a.period * a.depth)
            BankLongSums(own, a.block_rows * kWidth, k / a.depth, a.period, is_last);
          if (is_last) {
            FinishStrip(
                a, rows, tiling, stretch, own,
                {group * a.group_steps[0] + block.row, block.rows,
                 group * a.group_steps[1] + block.column + j, Min<I64>(block.columns - j, kWidth)});
          } else {
            Tile::MultiplyAll(rows, tiling, stretch, own);
          }
        }
      }
    }
  }
};

}  // namespace skud::simd
