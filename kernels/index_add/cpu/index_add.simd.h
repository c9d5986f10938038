#pragma once

#include "kernels/common/cpu/elements.simd.h"
#include "kernels/common/cpu/nest.simd.h"

// A task owns a tile of the output: some of the `places` along the indexed dim, by some of
// `columns` along another. It reads every index, and adds the terms that fall in its tile, in
// order. The nest's tensors are the output, x, the source, and the tile's first place and column.
// `along` and `across` have the first three's strides along those two dims.

namespace skud::simd {

// Calls visit(column, count) for each vector of a row.
template <int kCount, typename Visit>
SKUD_FORCED void ForEachVectorOf(I64 width, Visit visit) {
  I64 i = 0;
  for (; i + kCount <= width; i += kCount) visit(i, kCount);
  if (i < width) visit(i, width - i);
}

// Sums are kept in the output, or in scratch memory if the element is narrower than they are.
template <typename T, typename Arguments>
SKUD_FORCED void AddIndexed(const Arguments& a, I64 begin, I64 end, void* scratch) {
  using M = Math<T>;
  constexpr int kCount = kLanes<Vec<M>>;
  constexpr bool kInPlace = kIsSame<T, M>;
  Odometer<5> tile(a.nest, 0, begin);
  for (I64 task = begin; task < end; ++task, tile.Next()) {
    T* const out = a.out + tile.position(0);
    const I64 first = tile.position(3);
    const I64 places = Min(a.tile_places, a.places - first);
    const I64 width = Min(a.tile_columns, a.columns - tile.position(4));
    M* const sums = kInPlace ? reinterpret_cast<M*>(out) : static_cast<M*>(scratch);
    const I64 pitch = kInPlace ? a.along[0] : width;
    const I64 step = kInPlace ? a.across[0] : 1;

    // A single column is copied along its places instead.
    const auto copy = [&](auto* to, I64 to_pitch, I64 to_step, const auto* from, I64 from_pitch,
                          I64 from_step, auto convert) SKUD_LAMBDA {
      if (width == 1) {
        to_step = to_pitch;
        from_step = from_pitch;
      }
      for (I64 p = 0; p < (width == 1 ? 1 : places); ++p, to += to_pitch, from += from_pitch) {
        ForEachVectorOf<kCount>(width == 1 ? places : width, [&](I64 i, I64 some) SKUD_LAMBDA {
          StoreSome(to + i * to_step, to_step,
                    convert(LoadSome<kCount>(from + i * from_step, from_step, some)), some);
        });
      }
    };
    copy(sums, pitch, step, a.x + tile.position(1), a.along[1], a.across[1],
         [](auto v) SKUD_LAMBDA { return Widened<T>(v); });
    const I64 from_step = a.across[2];
    for (I64 term = 0; term < a.terms; ++term) {
      const I64 place = a.indices[term * a.index_step] - first;
      if (static_cast<U64>(place) >= static_cast<U64>(places)) continue;
      M* const to = sums + place * pitch;
      const T* const from = a.source + tile.position(2) + term * a.along[2];
      if (width == 1) {
        *to += Widen(*from);
        continue;
      }
      ForEachVectorOf<kCount>(width, [&](I64 i, I64 some) SKUD_LAMBDA {
        const auto terms = Widened<T>(LoadSome<kCount>(from + i * from_step, from_step, some));
        StoreSome(to + i * step, step, LoadSome<kCount>(to + i * step, step, some) + terms, some);
      });
    }
    if constexpr (!kInPlace) {
      copy(out, a.along[0], a.across[0], sums, pitch, step,
           [](auto v) SKUD_LAMBDA { return Narrowed<T>(v); });
    }
  }
}

}  // namespace skud::simd
