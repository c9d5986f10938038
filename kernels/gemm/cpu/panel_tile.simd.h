#pragma once

#include "kernels/gemm/cpu/panel_form.simd.h"

namespace skud::simd {

// How a PanelTile finds its operands.
struct TileLayout {
  int row_step = 1;    // From term to term of a row. With 0, a table has each term's offset.
  int panel_step = 0;  // From term to term of a panel, if it is not in the prepared form.
  int prefetches = 0;  // Of each panel, for every four terms.
  bool dots = false;   // The rows are pairs of bf16, for the dot-product instruction.
};

// The innermost loop of a product over panels: up to kMostRows rows, which are read where they lie,
// by kVectors of columns. The sums stay in registers, and take the terms in order.
template <typename T, int kMostRows, int kVectors, TileLayout kLayout>
struct PanelTile {
  using Form = PanelForm<T>;
  using M = Math<T>;
  using V = Vec<M>;
  using Term = Choose<kLayout.dots, T, M>;  // Of a row.

  static constexpr int kCount = kLanes<V>;
  static constexpr int kWidth = kVectors * kCount;
  static constexpr int kPanels = (kWidth - 1) / Form::kColumns + 1;
  static constexpr int kPanelStep = kLayout.panel_step > 0 ? kLayout.panel_step : Form::kColumns;

  // Some terms, which all the tiles of a block take in turn.
  struct Stretch {
    const T* panels[kPanels];  // From its first term on.
    I64 terms;
    bool sets;      // The sums, which it would otherwise add to.
    I64 first = 0;  // Its first term, within the rows.
    const I64* offsets = nullptr;
    I64 ahead = 0;  // In bytes from the panels: as much as it has itself, to prefetch.
  };

  // Some rows, as tiles that are as equal as can be.
  struct Tiling {
    explicit Tiling(I64 rows)
        : count(CeilDiv(rows, kMostRows)),
          least(rows / count),
          longer(rows % count),
          share(kShareOfAll / count) {}

    I64 RowsOf(I64 tile) const { return least + (tile < longer ? 1 : 0); }

    I64 count;
    I64 least;
    I64 longer;
    I64 share;  // The bytes that each of a tile's prefetches moves on by.
  };

  // One tile, from its `row` on. Its results are kept in `sums`, where a row is kWidth long.
  static SKUD_FORCED void MultiplyTile(const Term* const* rows, const Tiling& tiling, I64 tile,
                                       I64 row, const Stretch& stretch, M* sums) {
    MultiplySome<kMostRows>(tiling.RowsOf(tile), rows + row, stretch,
                            AheadOf(tiling, tile, stretch), tiling.share, sums + row * kWidth);
  }

  // The same for one of kMostRows. Its results go instead to sink(sums)(row, vector, result).
  static SKUD_FORCED void MultiplyTile(const Term* const* rows, const Tiling& tiling, I64 tile,
                                       I64 row, const Stretch& stretch, M* sums, const auto& sink) {
    Multiply<kMostRows>(rows + row, stretch, AheadOf(tiling, tile, stretch), tiling.share,
                        sums + row * kWidth, sink);
  }

  static SKUD_FORCED void MultiplyAll(const Term* const* rows, const Tiling& tiling,
                                      const Stretch& stretch, M* sums) {
    for (I64 tile = 0, row = 0; tile < tiling.count; row += tiling.RowsOf(tile++))
      MultiplyTile(rows, tiling, tile, row, stretch, sums);
  }

 private:
  static constexpr I64 kShareOfAll = 4 * kPanelStep * kSize<T> / Max(kLayout.prefetches, 1);
  static constexpr int kAtOnce = kLayout.dots ? 2 : 1;

  struct KeepSums {
    SKUD_FORCED auto operator()(M* sums) const {
      return [sums](int row, int vector, V sum)
                 SKUD_LAMBDA { Store(sums + row * kWidth + vector * kCount, sum); };
    }
  };

  // Each tile prefetches its own part of what comes next.
  static SKUD_FORCED I64 AheadOf(const Tiling& tiling, I64 tile, const Stretch& stretch) {
    return stretch.ahead + tile * (stretch.terms / 4) * kLayout.prefetches * tiling.share;
  }

  template <int kRows>
  static SKUD_FORCED void MultiplySome(I64 count, const Term* const* rows, const Stretch& stretch,
                                       I64 ahead, I64 share, M* sums) {
    if constexpr (kRows > 1) {
      if (count < kRows) return MultiplySome<kRows - 1>(count, rows, stretch, ahead, share, sums);
    }
    Multiply<kRows>(rows, stretch, ahead, share, sums, KeepSums{});
  }

  // Of term k, which is `term` past the panels' pointers.
  template <int kRows>
  static SKUD_FORCED void AddTerm(const Term* const (&rows)[kRows], const I64* offsets, I64 k,
                                  const T* (&panels)[kPanels], int term,
                                  V (&tile)[kRows][kVectors]) {
    const I64 at = kLayout.row_step == 0 ? offsets[k] : k * kLayout.row_step;
    if constexpr (Form::kTogether > kAtOnce) {
      SKUD_UNROLLED
      for (const T*& panel : panels)
        asm("" : "+r"(panel));  // There is no register to keep a pair in.
    }
    const auto column = [&](int v) SKUD_LAMBDA {
      const T* const panel = panels[v * kCount / Form::kColumns];
      if constexpr (kLayout.dots) {
        return Load<Bits<V>>(panel + Form::PlaceOf(term, v * kCount % Form::kColumns));
      } else if constexpr (kLayout.panel_step > 0) {
        return Load<V>(panel + term * kPanelStep + v * kCount % Form::kColumns);
      } else {
        return Form::Read(panel, term, v * kCount % Form::kColumns);
      }
    };
    using Factor = decltype(column(0));
    const auto factor = [&](int i) SKUD_LAMBDA {
      Lane<Factor> one;
      __builtin_memcpy(&one, rows[i] + at, sizeof(one));
      return Splat<Factor>(one);
    };
    const auto add = [](Factor x, Factor y, V& sum) SKUD_LAMBDA {
      if constexpr (kLayout.dots) {
        sum = AddPairProducts(x, y, sum);
      } else {
        AddProduct(x, y, sum);
      }
    };
    // The side that has fewer is held in registers.
    constexpr bool kHoldsColumns = kVectors <= kMostRows;
    Factor held[kHoldsColumns ? kVectors : kRows];
    SKUD_UNROLLED
    for (int h = 0; h < (kHoldsColumns ? kVectors : kRows); ++h)
      held[h] = kHoldsColumns ? column(h) : factor(h);
    SKUD_UNROLLED
    for (int o = 0; o < (kHoldsColumns ? kRows : kVectors); ++o) {
      const Factor other = kHoldsColumns ? factor(o) : column(o);
      SKUD_UNROLLED
      for (int h = 0; h < (kHoldsColumns ? kVectors : kRows); ++h)
        add(other, held[h], tile[kHoldsColumns ? o : h][kHoldsColumns ? h : o]);
    }
  }

  // To copy the sink would be to wait for the last tile's stores, which may have missed the cache.
  template <int kRows>
  static SKUD_APART void Multiply(const Term* const* given, const Stretch& stretch, I64 ahead,
                                  I64 share, M* sums, const auto& sink) {
    const Term* rows[kRows];
    const T* panels[kPanels];
    V tile[kRows][kVectors];
    SKUD_UNROLLED
    for (int i = 0; i < kRows; ++i) rows[i] = given[i];
    SKUD_UNROLLED
    for (int p = 0; p < kPanels; ++p) panels[p] = stretch.panels[p];
    SKUD_UNROLLED
    for (int i = 0; i < kRows * kVectors; ++i) tile[i / kVectors][i % kVectors] = V{};

    const I64* const offsets = stretch.offsets;
    const I64 end = stretch.first + stretch.terms;
    const auto take = [&]<int kTerms>(I64 k, Sequence<kTerms> /*terms*/) SKUD_LAMBDA {
      SKUD_UNROLLED
      for (int term = 0; term < kTerms; term += kAtOnce)
        AddTerm<kRows>(rows, offsets, k + term, panels, term, tile);
      SKUD_UNROLLED
      for (const T*& panel : panels) panel += kTerms * kPanelStep;
    };
    I64 k = stretch.first;
    SKUD_ROLLED
    for (const I64 drift = kLayout.prefetches * share - 4 * kPanelStep * kSize<T>; k + 4 <= end;
         k += 4, ahead += drift) {
      SKUD_UNROLLED
      for (int p = 0; p < kLayout.prefetches * kPanels; ++p)
        Prefetch(panels[p % kPanels], ahead + p / kPanels * kLineBytes);
      take(k, Sequence<4>{});
    }
    SKUD_ROLLED
    for (; k + Form::kTogether <= end; k += Form::kTogether) take(k, Sequence<Form::kTogether>{});
    if (Form::kTogether > 1 && k < end) take(k, Sequence<1>{});  // Half a pair.

    if (!stretch.sets) {
      SKUD_UNROLLED
      for (int i = 0; i < kRows * kVectors; ++i)
        tile[i / kVectors][i % kVectors] += Load<V>(sums + i * kCount);
    }
    const auto put = sink(sums);
    SKUD_UNROLLED
    for (int i = 0; i < kRows * kVectors; ++i)
      put(i / kVectors, i % kVectors, tile[i / kVectors][i % kVectors]);
  }
};

}  // namespace skud::simd
