#pragma once

#include "kernels/chain/then.cuh"
#include "kernels/common/cuda/pipeline.cuh"
#include "kernels/common/cuda/tile.cuh"

// x by some weights, on tensor cores. The weights are the left operand, so a tile needs only 8 rows
// of x. K is cut into chunks. Each is summed from zero in the order of K, and then they are added
// in order. So the bits depend on the chunks' length alone, and not on the tiles or the blocks.
//
// The arguments are `out`, which is dense; the extents `m`, `n` and `k`; `blocks`, along the batch,
// K, N and M; `chunk_steps`, `block_chunks` and `block_steps`; `parts`, for the sums of
// each chunk if several blocks share K; a Then's; and those of the Weights, which have:
//
//   RowOfX(a, batch, row), and the argument `x_step`
//   Fill<Shape>(a, batch, column, step, stage)  the part of a stage that follows the tile of x
//   Multiply<Shape>(a, stage, x, row, column, sums)  for a warp's part of the tile
//   Settled(a, sum, row, column)    the last word on a sum

namespace skud::device {

template <typename CoreType, int kTileRows, int kTileColumns, int kTileTerms, int kWarpsOfRows>
struct TileShape {
  using Core = CoreType;
  static constexpr int kRows = kTileRows;
  static constexpr int kColumns = kTileColumns;
  static constexpr int kTerms = kTileTerms;
  static constexpr int kRowWarps = kWarpsOfRows;

  // A warp's fragments.
  static constexpr int kAlongRows = kRows / 8 / kRowWarps;
  static constexpr int kAlongColumns = kColumns / 16 / (Core::kThreads / kWarp / kRowWarps);

  using X = Tile<typename Core::Element, kRows, kTerms>;
  using Sums = Array<Array<typename Core::Sums, kAlongRows>, kAlongColumns>;

  // Visits each of a lane's sums, with its row and its column within the warp's part.
  static SKUD_INLINE void ForEachSum(auto visit) {
    SKUD_UNROLL
    for (int s = 0; s < kAlongColumns * kAlongRows * 4; ++s) {
      const int j = s / 4 / kAlongRows;
      const int i = s / 4 % kAlongRows;
      visit(j, i, s % 4, 8 * i + Lane() % 4 * 2 + s % 2, 16 * j + s / 2 % 2 * 8 + Lane() / 4);
    }
  }
};

using FourSums = Vec<F32, 4>;

// Of a row of `parts`.
SKUD_INLINE I64 PitchOf(const auto& a) { return (a.n + 3) & ~3; }

// From a column that is a multiple of 4. The row counts through the batch.
template <typename Weights, typename Then>
SKUD_INLINE void StoreFour(const auto& a, const ThenOperands<Then>& then, FourSums sums, I64 row,
                           I64 column) {
  using Results = Vec<typename Then::Out, 4>;
  const Results results = Results::Generate([&](int i) {
    const I64 own = Min<I64>(column + i, a.n - 1);
    return then.Finish(Weights::Settled(a, sums[i], row, own), row, own);
  });
  auto* const out = a.out + (row * a.n + column);
  if (a.n % 4 == 0) return results.Store(out);
  SKUD_UNROLL
  for (int i = 0; i < 4; ++i) {
    if (column + i < a.n) out[i] = results[i];
  }
}

// With kShares, it leaves the sums of its chunks for JoinChunks.
template <typename Shape, typename Weights, typename Then, bool kShares, bool kIsXAligned>
SKUD_INLINE void MultiplyTiles(const auto& a, Piece* stages, auto barriers) {
  using Core = typename Shape::Core;
  using Index = decltype(+a.m);
  const auto at = Unravel<4>(static_cast<Index>(blockIdx.x), a.blocks);
  const Index batch = at[0];
  const Index column = at[2] * Shape::kColumns;
  const Index row = at[3] * Shape::kRows;
  const int warp = static_cast<int>(threadIdx.x / kWarp);
  const int warp_row = warp % Shape::kRowWarps * (8 * Shape::kAlongRows);
  const int warp_column = warp / Shape::kRowWarps * (16 * Shape::kAlongColumns);
  const Index first_step = at[1] * a.block_steps;
  const int steps =
      static_cast<int>(Min(a.block_steps, (a.k - 1) / Shape::kTerms + 1 - first_step));

  const auto fill = [&](int step, Piece* stage) {
    const Index term = (first_step + step) * Shape::kTerms;
    typename Shape::X(stage).template Fill<Core::kThreads, kIsXAligned>(
        [&](int i) { return Weights::RowOfX(a, batch, row + i); },
        kIsXAligned ? term : term * a.x_step, a.x_step, a.m - row, a.k - term);
    Weights::template Fill<Shape>(a, batch, column, first_step + step, stage + Shape::X::kPieces);
  };

  typename Shape::Sums sums{};
  typename Shape::Sums totals{};
  const I64 part_size = I64{a.blocks[0][0]} * a.m * PitchOf(a);
  F32* part = a.parts + (at[1] * a.block_chunks * part_size +
                         (I64{batch} * a.m + row + warp_row) * PitchOf(a) + column + warp_column);
  Index left = a.chunk_steps;
  RunPipeline<Core>(stages, barriers, steps, fill, [&](int step, Piece* stage) {
    Weights::template Multiply<Shape>(a, stage + Shape::X::kPieces, typename Shape::X(stage),
                                      warp_row, warp_column, sums);
    if (--left > 0 && step < steps - 1) return;
    Shape::ForEachSum([&](int j, int i, int s, int own_row, int own_column) {
      if constexpr (!kShares) {
        totals[j][i][s] += sums[j][i][s];
      } else if (row + warp_row + own_row < a.m && column + warp_column + own_column < PitchOf(a)) {
        part[own_row * PitchOf(a) + own_column] = sums[j][i][s];
      }
      sums[j][i][s] = 0;
    });
    left = a.chunk_steps;
    part += part_size;
  });

  if constexpr (!kShares) {
    // By way of shared memory, so that a thread has neighbouring columns, and Then is compiled
    // once.
    constexpr int kPitch = Shape::kColumns + 4;
    constexpr int kFours = Shape::kColumns / 4;
    F32* const turned = reinterpret_cast<F32*>(stages);
    __syncthreads();
    Shape::ForEachSum([&](int j, int i, int s, int own_row, int own_column) {
      turned[(warp_row + own_row) * kPitch + warp_column + own_column] = totals[j][i][s];
    });
    __syncthreads();
    const ThenOperands<Then> then(a.then_data, a.then_numbers);
    const int own_column = static_cast<int>(threadIdx.x % kFours * 4);
    const int rows =
        column + own_column < a.n ? static_cast<int>(Min<Index>(Shape::kRows, a.m - row)) : 0;
    SKUD_NO_UNROLL
    for (int i = static_cast<int>(threadIdx.x / kFours); i < rows; i += Core::kThreads / kFours) {
      StoreFour<Weights>(a, then, FourSums::Load(turned + i * kPitch + own_column),
                         I64{batch} * a.m + row + i, column + own_column);
    }
  }
}

// A thread takes four columns of a row. Here `blocks` are along the rows and N.
template <typename Weights, typename Then, int kThreads>
SKUD_INLINE void JoinChunks(const auto& a, int chunks) {
  constexpr int kAtOnce = 4;
  const auto at = Unravel<4>(static_cast<decltype(+a.m)>(blockIdx.x), a.blocks);
  const I64 column = 4 * (I64{at[3]} * kThreads + threadIdx.x);
  if (column >= a.n) return;
  const I64 part_size = a.blocks[2][0] * PitchOf(a);
  const F32* const first = a.parts + (at[2] * PitchOf(a) + column);
  Array<F32, 4> totals{};
  SKUD_NO_UNROLL
  for (int chunk = 0; chunk < chunks; chunk += kAtOnce) {
    Array<FourSums, kAtOnce> parts;
    SKUD_UNROLL
    for (int c = 0; c < kAtOnce; ++c)
      parts[c] = FourSums::Load(first + Min(chunk + c, chunks - 1) * part_size);
    SKUD_UNROLL
    for (int i = 0; i < 4 * kAtOnce; ++i)
      totals[i % 4] += chunk + i / 4 < chunks ? parts[i / 4][i % 4] : 0;
  }
  StoreFour<Weights>(a, ThenOperands<Then>(a.then_data, a.then_numbers), FourSums::Pack(totals),
                     at[2], column);
}

}  // namespace skud::device
