#pragma once

#include "kernels/chain/cpu/then.simd.h"
#include "kernels/convolution/cpu/winograd_transforms.simd.h"
#include "kernels/gemm/cpu/panel_tile.simd.h"
#include "kernels/gemm/cpu/patches.simd.h"

namespace skud::simd {

// Transforms filters into panels that have, for each point in turn, all the channels. A unit is a
// panel.
template <int kOutputs>
SKUD_FORCED void TransformFilters(const auto& a, I64 begin, I64 end) {
  using Transform = Transforms<kOutputs>;
  using V = Vec<F32>;
  constexpr int kColumns = PanelForm<F32>::kColumns;
  constexpr int kPoints = Transform::kPoints;
  for (I64 panel = begin; panel < end; ++panel) {
    for (I64 c = 0; c < a.channels; ++c) {
      for (I64 lane = 0; lane < kColumns; lane += kLanes<V>) {
        const I64 filter = panel * kColumns + lane;
        const F32* const from = a.operand + filter * a.strides[0] + c * a.strides[3];
        F32* const to = a.form + (panel * kPoints * kPoints * a.channels + c) * kColumns + lane;
        Transform::template Both<3, kPoints>(
            [](auto& line) SKUD_LAMBDA { Transform::Filter(line); },
            [&](int i, int j) SKUD_LAMBDA {
              const F32* const tap = from + i * a.strides[1] + j * a.strides[2];
              return filter + kLanes<V> <= a.filters
                         ? GatherWhole(tap, a.strides[0], UpTo<kLanes<V>>{})
                         : Gather<kLanes<V>>(tap, a.strides[0], a.filters - filter);
            },
            [&](int i, int j, V value)
                SKUD_LAMBDA { Store(to + (i * kPoints + j) * a.channels * kColumns, value); });
      }
    }
  }
}

// A 3 x 3 convolution, by tiles of kOutputs x kOutputs. A unit is `block_tiles` tiles by
// `unit_filters`. It transforms the tiles' inputs, and then for each strip of filters makes one
// small product for each point and transforms those back. All of that stays in the thread's scratch
// memory.
template <int kOutputs, int kRows, int kVectors, int kPrefetches, typename Then>
class Winograd {
 public:
  static SKUD_FORCED void Run(const auto& a, I64 begin, I64 end, void* scratch) {
    const I64 across = CeilDiv(a.filters, a.unit_filters);
    F32* const inputs = static_cast<F32*>(scratch);
    F32* const sums = inputs + kAllPoints * a.point_pitch;
    F32* const outputs = sums + kAllPoints * SumsPitch(a);
    for (I64 unit = begin; unit < end; ++unit) {
      const I64 first = unit / across * a.block_tiles;
      const I64 tiles = Min(a.block_tiles, a.tiles - first);
      if (unit == begin || unit % across == 0) TransformInputs(a, first, tiles, inputs);
      const I64 last = Min((unit % across + 1) * a.unit_filters, a.filters);
      for (I64 filter = unit % across * a.unit_filters; filter < last; filter += kWidth) {
        Multiply(a, inputs, tiles, filter, sums);
        TransformOutputs(a, sums, first, tiles, filter, outputs);
      }
    }
  }

 private:
  using Transform = Transforms<kOutputs>;
  using Tile = PanelTile<F32, kRows, kVectors, TileLayout{.prefetches = kPrefetches}>;
  using V = Vec<F32>;

  static constexpr int kCount = kLanes<V>;
  static constexpr int kWidth = Tile::kWidth;
  static constexpr int kColumns = PanelForm<F32>::kColumns;
  static constexpr int kPoints = Transform::kPoints;
  static constexpr int kAllPoints = kPoints * kPoints;
  static constexpr int kMostTiles = 96;

  // From point to point. It is an odd count of cache lines, so that a tile's points share no set.
  static SKUD_FORCED I64 SumsPitch(const auto& a) {
    return (CeilDiv(a.block_tiles * kWidth, kColumns) | 1) * kColumns;
  }

  // The tiles slide over the input as a window does.
  static SKUD_FORCED Window TilesAlong(const auto& numbers) {
    const Window window = Window::Of(numbers);
    return {window.input, CeilDiv(window.output, kOutputs), kPoints, kOutputs, window.padding, 1};
  }

  static SKUD_APART void TransformInputs(const auto& a, I64 first, I64 tiles, F32* to) {
    const Window height = TilesAlong(a.height);
    const Window width = TilesAlong(a.width);
    const I64 channels = a.channels;
    const I64 point_pitch = a.point_pitch;
    Pixel tile(height, width, first);
    for (I64 t = 0; t < tiles; ++t, tile.Next(height, width), to += a.tile_pitch) {
      const F32* pixels[kPoints][kPoints];
      for (int i = 0; i < kPoints; ++i) {
        const I64 row = height.At(tile.row, i);
        for (int j = 0; j < kPoints; ++j) {
          const I64 column = width.At(tile.column, j);
          pixels[i][j] = height.Has(row) && width.Has(column)
                             ? a.x + tile.image * a.x_strides[0] + row * a.x_strides[1] +
                                   column * a.x_strides[2]
                             : kZeros;
        }
      }
      const auto transform = [&](I64 c, auto load) SKUD_LAMBDA {
        F32* next = to + c;
        Transform::template Both<kPoints, kPoints>(
            [](auto& line) SKUD_LAMBDA { Transform::Input(line); },
            [&](int i, int j) SKUD_LAMBDA { return load(pixels[i][j] + c); },
            [&](int /*i*/, int /*j*/, V value) SKUD_LAMBDA {
              Store(next, value);
              next += point_pitch;
              asm(""
                  : "+r"(next));  // Or each point's address would be worked out ahead, and spilled.
            });
      };
      I64 c = 0;
      SKUD_ROLLED
      for (; c + kCount <= channels; c += kCount)
        transform(c, [](const F32* from) SKUD_LAMBDA { return Load<V>(from); });
      if (c < channels)
        transform(c, [&](const F32* from)
                         SKUD_LAMBDA { return LoadPart<V>(from, (channels - c) * kSize<F32>); });
    }
  }

  static SKUD_FORCED void Multiply(const auto& a, const F32* inputs, I64 tiles, I64 filter,
                                   F32* sums) {
    const typename Tile::Tiling tiling(tiles);
    const I64 point_size = a.channels * kColumns;
    const I64 last_panel = (a.filters - 1) / kColumns;
    const F32* rows[kMostTiles];
    for (I64 t = 0; t < tiles; ++t) rows[t] = inputs + t * a.tile_pitch;
    for (int point = 0; point < kAllPoints; ++point) {
      for (I64 c = 0; c < a.channels; c += a.depth) {
        typename Tile::Stretch stretch{.terms = Min(a.depth, a.channels - c),
                                       .sets = c == 0,
                                       .first = point * a.point_pitch + c};
        const bool is_last = point + 1 == kAllPoints && c + a.depth >= a.channels;
        stretch.ahead =
            kSize<F32> * (stretch.terms * kColumns +
                          (is_last ? (Tile::kPanels - 1) * kAllPoints * point_size : 0));
        for (int p = 0; p < Tile::kPanels; ++p)
          stretch.panels[p] =
              a.weights +
              (Min(filter / kColumns + p, last_panel) * kAllPoints + point) * point_size +
              c * kColumns;
        Tile::MultiplyAll(rows, tiling, stretch, sums + point * SumsPitch(a));
      }
    }
  }

  // It takes together the tiles that are neighbours in a row.
  static SKUD_APART void TransformOutputs(const auto& a, const F32* sums, I64 first, I64 tiles,
                                          I64 filter, F32* outputs) {
    const Window height = TilesAlong(a.height);
    const Window width = TilesAlong(a.width);
    const I64 rows = Window::Of(a.height).output;
    const I64 columns = Window::Of(a.width).output;
    const I64 filters = Min<I64>(a.filters - filter, kWidth);
    const I64 sums_pitch = SumsPitch(a);
    constexpr I64 kLinePitch = kMostRun * kOutputs * kWidth + kColumns;
    for (I64 done = 0; done < tiles;) {
      const Pixel tile(height, width, first + done);
      const I64 run = Min(Min(tiles - done, width.output - tile.column), kMostRun);
      const I64 lines = Min<I64>(rows - tile.row * kOutputs, kOutputs);
      const auto line = [&](I64 i) SKUD_LAMBDA {
        return Patch{
            (tile.image * rows + tile.row * kOutputs + i) * columns + tile.column * kOutputs,
            Min(run * kOutputs, columns - tile.column * kOutputs), filter, filters};
      };
      for (I64 i = 0; i < lines; ++i) PrefetchPatch<Then, kWidth>(a, line(i));
      for (I64 t = 0; t < run; ++t) {
        SKUD_ROLLED
        for (I64 lane = 0; lane < filters; lane += kCount) {
          const F32* column = sums + (done + t) * kWidth + lane;
          F32* const to = outputs + t * kOutputs * kWidth + lane;
          Transform::template Both<kPoints, kOutputs>(
              [](auto& values) SKUD_LAMBDA { Transform::Output(values); },
              [&](int i, int /*j*/) SKUD_LAMBDA {
                const V value = Load<V>(column + i * kPoints * sums_pitch);
                if (i + 1 == kPoints) column += sums_pitch;
                asm("" : "+r"(column));
                return value;
              },
              [&](int i, int j, V value)
                  SKUD_LAMBDA { Store(to + i * kLinePitch + j * kWidth, value); });
        }
      }
      for (I64 i = 0; i < lines; ++i)
        FinishPatch<Then>(a, outputs + i * kLinePitch, kWidth, line(i));
      done += run;
    }
  }

  static constexpr I64 kMostRun = 8;
  static constexpr F32 kZeros[2048] = {};  // As many as it takes channels.
};

}  // namespace skud::simd
