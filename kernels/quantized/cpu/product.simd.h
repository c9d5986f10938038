#pragma once

#include "kernels/chain/cpu/then.simd.h"
#include "kernels/quantized/cpu/floats.simd.h"
#include "kernels/quantized/cpu/integers.simd.h"
#include "kernels/quantized/cpu/sources.simd.h"

namespace skud::simd {

// A quantised product, by tiles of kRows rows.
//
// x is first laid out by tiles, then by blocks of terms, and then by the rows of a tile. A launch
// that `arranges` does that into `arranged`, a tile to a unit. Unless the product `shares` those,
// it lays out its own.
//
// A unit of the product is `block_rows` by `unit_columns`. It takes up to kMostColumns at a time,
// through K by `depth` blocks. Weights that are not `prepared` are packed as they are needed.
template <typename Arithmetic, int kRows, bool kStages, typename Then>
class QuantizedProduct {
 public:
  static SKUD_FORCED void Run(const auto& a, I64 begin, I64 end, void* scratch) {
    Row* const shared = reinterpret_cast<Row*>(a.arranged);
    if (a.arranges != 0)
      return ArrangeRows(a, begin * kRows, (end - begin) * kRows,
                         shared + begin * kRows * a.blocks);
    Memory& memory = *static_cast<Memory*>(scratch);
    F32* const sums = reinterpret_cast<F32*>(&memory + 1);
    Row* const own = reinterpret_cast<Row*>(sums + a.block_rows * kMostColumns);
    const I64 across = CeilDiv(a.n, a.unit_columns);
    while (begin < end) {
      const I64 count = Min(end - begin, across - begin % across);
      const I64 row = begin / across * a.block_rows;
      const I64 rows = Min(a.block_rows, a.m - row);
      if (a.shares == 0) ArrangeRows(a, row, CeilDiv(rows, kRows) * kRows, own);
      const I64 last = Min((begin % across + count) * a.unit_columns, a.n);
      for (I64 column = begin % across * a.unit_columns; column < last; column += kMostColumns)
        DoBlock(a, a.shares == 0 ? own : shared + row * a.blocks,
                {row, rows, column, Min(kMostColumns, last - column)}, memory, sums);
      begin += count;
    }
  }

 private:
  using Strip = typename Arithmetic::Strip;
  using Row = typename Arithmetic::Row;
  using Staged = StagedSource<Arithmetic>;
  static constexpr int kWidth = Strip::kWidth;
  static constexpr I64 kMostColumns = kStages ? 256 : kWidth;
  static constexpr int kMostDepth = Arithmetic::kMostDepth;

  // The sums follow it, and then any rows of the thread's own.
  struct alignas(kLineBytes) Memory {
    typename Staged::Block staged[kStages ? kMostDepth : 1];
    U32 codes[Strip::kPanels][kMostDepth * Strip::kWords * kPanelColumns];
    typename Strip::Scale scales[Strip::kPanels][kMostDepth * kPanelColumns];
    typename Strip::StoredOffset offsets[Strip::kPanels][kMostDepth * kPanelColumns];
  };

  template <typename T>
  static SKUD_FORCED void LoadBlock(const T* x, I64 step, I64 count, BlockOfX& terms) {
    SKUD_UNROLLED
    for (int i = 0; i < 4; ++i)
      terms[i] = count > 8 * i
                     ? Widened<T>(LoadSome<8>(x + 8 * i * step, step, Min<I64>(count - 8 * i, 8)))
                     : Octet{};
  }

  // Rows past the last repeat it.
  static SKUD_APART void ArrangeRows(const auto& a, I64 first, I64 rows, Row* to) {
    const I64 step = a.x_step;
    const I64 group = a.group;
    const I64 blocks = a.blocks;
    const auto zero = static_cast<I32>(a.zero);
    for (I64 i = 0; i < rows; ++i) {
      const auto* x = RowOfX(a, Min(first + i, a.m - 1));
      Row* const row = to + i / kRows * kRows * blocks + i % kRows;
      for (I64 b = 0, left = group; b < blocks; ++b) {
        const I64 count = Min<I64>(left, Strip::kBlock);
        BlockOfX terms;
        if (step == 1 && count == Strip::kBlock) {
          LoadBlock(x, 1, Strip::kBlock, terms);
        } else {
          LoadBlock(x, step, count, terms);
        }
        Arithmetic::Arrange(terms, zero, row[b * kRows]);
        x += count * step;
        left = left > count ? left - count : group;
      }
    }
  }

  static SKUD_FORCED Strip StripAt(const auto& a, I64 column, I64 block, I64 blocks,
                                   Memory& memory) {
    const I64 group = block / a.group_blocks;
    Strip strip;
    strip.left_in_group = (group + 1) * a.group_blocks - block;
    strip.group_blocks = a.group_blocks;
    strip.zero = static_cast<I32>(a.zero);
    for (int p = 0; p < Strip::kPanels; ++p) {
      const I64 panel = Min(column / kPanelColumns + p, (a.n - 1) / kPanelColumns);
      const auto factors = [&](int which, const auto* given, const I64(&strides)[2],
                               auto* room) SKUD_LAMBDA {
        if (a.prepared[which] != 0) return given + (panel * a.groups + group) * kPanelColumns;
        PackFactors(given, strides, a.n, panel, group,
                    (block + blocks - 1) / a.group_blocks + 1 - group, room);
        return static_cast<decltype(given)>(room);
      };
      strip.scales[p] = factors(1, a.scales, a.scale_strides, memory.scales[p]);
      if constexpr (Strip::kHasOffsets)
        strip.offsets[p] = factors(2, a.offsets, a.offset_strides, memory.offsets[p]);
      if (a.prepared[0] != 0) {
        strip.codes[p] = reinterpret_cast<const U32*>(a.codes) +
                         (panel * a.blocks + block) * Strip::kWords * kPanelColumns;
      } else {
        PackCodes<Strip::kBits, Strip::kBlock>(a, a.codes, panel, block * Strip::kWords,
                                               blocks * Strip::kWords, memory.codes[p],
                                               Strip::kPanels);
        strip.codes[p] = memory.codes[p];
      }
    }
    return strip;
  }

  static SKUD_FORCED void DoBlock(const auto& a, const Row* rows, const Patch& block,
                                  Memory& memory, F32* all_sums) {
    const I64 tiles = CeilDiv(block.rows, kRows);
    const I64 panel_words = a.prepared[0] * a.blocks * Strip::kWords * kPanelColumns;
    for (I64 k = 0; k < a.blocks; k += a.depth) {
      const I64 blocks = Min(a.depth, a.blocks - k);
      const bool is_last = k + blocks == a.blocks;
      for (I64 j = 0; j < block.columns; j += kWidth) {
        const I64 column = block.column + j;
        const Strip strip = StripAt(a, column, k, blocks, memory);
        F32* const sums = all_sums + (a.blocks > a.depth ? j * a.block_rows : 0);
        if constexpr (kStages)
          Staged::Stage(strip, blocks, a.prepared[1] * Strip::kPanels * a.groups, memory.staged);
        for (I64 t = 0; t < tiles; ++t) {
          const Row* const tile = rows + (t * a.blocks + k) * kRows;
          F32* const own = sums + t * kRows * kWidth;
          SKUD_UNROLLED
          for (int i = 0; i < kRows * kWidth; i += Strip::kCount) {
            if (k == 0) Store(own + i, Vec<F32>{});
          }
          if (is_last)
            PrefetchPatch<Then, kWidth>(a, {block.row + t * kRows, kRows, column, kWidth});
          if constexpr (kStages) {
            const U32* const ahead = strip.codes[0] + Strip::kPanels * panel_words +
                                     t % Strip::kWords * blocks * kPanelColumns;
            Arithmetic::template Multiply<kRows>(
                tile, Staged{memory.staged, ahead, 4 * panel_words}, blocks, own);
          } else {
            Arithmetic::template Multiply<kRows>(
                tile, DirectSource<Arithmetic>{strip, a.ahead, a.ahead[4] - k}, blocks, own);
          }
        }
        if (is_last)
          FinishPatch<Then>(a, sums, kWidth,
                            {block.row, block.rows, column, Min<I64>(block.columns - j, kWidth)});
      }
    }
  }
};

}  // namespace skud::simd
