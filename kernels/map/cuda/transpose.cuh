#pragma once

#include "kernels/common/cuda/run.cuh"

// The transpose family: a copy whose input runs along one dim (A) and whose output runs along
// another (B). A block moves one tile through shared memory, so that both sides use aligned
// accesses of kLanes elements.
//
// A row of the tile is a run of the input. An output row that starts off a vector boundary has its
// chunks moved back to the boundary, so the tile then also holds the kLanes rows before its own.

namespace skud::device {

// Dims are ordered as batch..., A, B.
template <typename T, typename Index, int kRank>
struct TransposeArguments {
  T* out;
  const Span<T*>& in;
  const Array<Index, kRank>& out_strides;
  const Array<Index, kRank>& in_strides;
  const Array<Divisor<Index>, kRank>& tiles;  // The batch's extents, then the tiles along A and B.
  Index a_extent;
  Index b_extent;
};

template <int kLanes, int kRows, int kColumns, int kThreads, bool kInAligned, bool kOutAligned,
          typename T, typename Index, int kRank>
class Transposer {
  using Vector = Vec<T, kLanes>;
  static constexpr int kHalo = kOutAligned ? 0 : kLanes;
  static constexpr int kRowVectors = kColumns / kLanes;
  // The vectors that together cover all 32 banks of shared memory.
  static constexpr int kBankVectors = 128 / Vector::kBytes;

 public:
  SKUD_INLINE Transposer(const TransposeArguments<T, Index, kRank>& arguments, Vector* tile)
      : arguments_(arguments), tile_(tile) {
    const auto at = Unravel<kRank>(static_cast<Index>(blockIdx.x), arguments.tiles);
    in_batch_ = Dot<kRank - 2>(at, arguments.in_strides);
    out_batch_ = Dot<kRank - 2>(at, arguments.out_strides);
    a_ = at[kRank - 2] * kColumns;
    b_ = at[kRank - 1] * kRows;
  }

  // A thread keeps to one column of vectors, and takes every kRowsAPass-th row of it. Lanes past
  // the end of a row are loaded and never stored, so only the storage's end needs care.
  SKUD_INLINE void Load() const {
    using Batch = Run<T, kLanes, 1, kInAligned>;
    static_assert(kThreads % kRowVectors == 0);
    constexpr int kRowsAPass = kThreads / kRowVectors;
    constexpr int kPasses = (kRows + kHalo + kRowsAPass - 1) / kRowsAPass;
    const int vector = static_cast<int>(threadIdx.x % kRowVectors);
    const int first_row = static_cast<int>(threadIdx.x / kRowVectors);
    const Index a = a_ + vector * kLanes;
    if (a >= arguments_.a_extent) return;

    const auto length = static_cast<Index>(arguments_.in.length);
    const auto row_of = [&](int pass) { return first_row + pass * kRowsAPass; };
    const auto position_of = [&](int pass) {
      const Index b = Min(Max<Index>(b_ + row_of(pass) - kHalo, 0), arguments_.b_extent - 1);
      return in_batch_ + a + b * arguments_.in_strides[kRank - 1];
    };
    const auto is_in_tile = [&](int pass) {
      return (pass + 1) * kRowsAPass <= kRows + kHalo || row_of(pass) < kRows + kHalo;
    };
    if (Max(position_of(0), position_of(kPasses - 1)) > length - Batch::kReach) {
      SKUD_NO_UNROLL
      for (int pass = 0; pass < kPasses && is_in_tile(pass); ++pass) {
        *Cell(row_of(pass), vector) = Vector::Generate(
            [&](int j) { return arguments_.in.data[Min(position_of(pass) + j, length - 1)]; });
      }
      return;
    }
    Array<Batch, kPasses> batches;
    SKUD_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      if (is_in_tile(pass)) batches[pass].Load(arguments_.in.data + position_of(pass), Index{1});
    }
    SKUD_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      if (is_in_tile(pass)) *Cell(row_of(pass), vector) = batches[pass].Value();
    }
  }

  SKUD_INLINE void Store() const {
    // Narrow elements are read from the tile a word at a time, for that many output rows at once.
    constexpr int kTogether = kOutAligned && kLanes > 1 ? Max<int>(4 / sizeof(T), 1) : 1;
    constexpr int kGroups = kColumns / kTogether;
    constexpr int kChunks = kRows / kLanes;
    // Neighbouring threads write up to 128 consecutive bytes, and then move on to the next rows.
    constexpr int kAbreast = Min(kChunks, kBankVectors);
    SKUD_UNROLL
    for (int first = 0; first < kGroups * kChunks; first += kThreads) {
      const U32 i = first + threadIdx.x;
      const auto column = static_cast<int>(Spread(i / kAbreast % kGroups) * kTogether);
      const auto chunk = static_cast<int>(i % kAbreast + i / (kAbreast * kGroups) * kAbreast);
      const bool in_tile = first + kThreads <= kGroups * kChunks || chunk < kChunks;
      if (in_tile && a_ + column < arguments_.a_extent) StoreChunks<kTogether>(column, chunk);
    }
  }

 private:
  // A warp reads rows that are kLanes apart, which would all fall in the same banks. So each group
  // of kLanes rows is followed by a gap of a vector, or of a word if that is more.
  SKUD_INLINE Vector* Cell(U32 row, U32 vector) const {
    return tile_ + (row * kRowVectors + row / kLanes * Max(4 / Vector::kBytes, 1) + vector);
  }

  // Shifted output rows read different rows of the tile, so two columns within one word would meet
  // in a bank. This gives each four neighbouring threads' columns different words.
  static SKUD_INLINE U32 Spread(U32 column) {
    if constexpr (kOutAligned || kLanes <= 4) return column;
    return column / kLanes * kLanes + column % 4 * (kLanes / 4) + column % kLanes / 4;
  }

  template <int kTogether>
  SKUD_INLINE void StoreChunks(int column, int chunk) const {
    const Index row_stride = arguments_.out_strides[kRank - 2];
    T* const out = arguments_.out + (out_batch_ + (a_ + column) * row_stride);
    // Columns that are kLanes apart are shifted alike, and so share their addresses in the tile.
    const U32 position = static_cast<U32>(Misalignment<kLanes>(arguments_.out + out_batch_)) +
                         static_cast<U32>(column) % kLanes * static_cast<U32>(row_stride);
    const int row = chunk * kLanes - (kOutAligned ? 0 : static_cast<int>(position % kLanes));
    const Index b = b_ + row;
    if (b >= arguments_.b_extent) return;

    Array<Vec<T, kTogether>, kLanes> cells;
    SKUD_UNROLL
    for (int j = 0; j < kLanes; ++j) {
      const T* const run = reinterpret_cast<const T*>(Cell(row + kHalo + j, 0));
      cells[j] = Vec<T, kTogether>::Load(run + column);
    }
    SKUD_UNROLL
    for (int k = 0; k < kTogether; ++k) {
      if (a_ + column + k >= arguments_.a_extent) break;
      T* const target = out + k * row_stride + b;
      if (kOutAligned || (b >= 0 && b + kLanes <= arguments_.b_extent)) {
        Vector::Generate([&](int j) { return cells[j][k]; }).Store(target);
      } else {
        SKUD_UNROLL
        for (int j = 0; j < kLanes; ++j) {
          if (b + j >= 0 && b + j < arguments_.b_extent) target[j] = cells[j][k];
        }
      }
    }
  }

  const TransposeArguments<T, Index, kRank>& arguments_;
  Vector* tile_;
  Index in_batch_;
  Index out_batch_;
  Index a_;
  Index b_;
};

// kOutAligned means that every output row is a whole number of aligned vectors.
template <int kLanes, int kRows, int kColumns, int kThreads, bool kInAligned, bool kOutAligned,
          typename T, typename Index, int kRank>
SKUD_INLINE void Transpose(const TransposeArguments<T, Index, kRank>& arguments,
                           Vec<T, kLanes>* tile) {
  const Transposer<kLanes, kRows, kColumns, kThreads, kInAligned, kOutAligned, T, Index, kRank>
      transposer(arguments, tile);
  transposer.Load();
  __syncthreads();
  transposer.Store();
}

}  // namespace skud::device
