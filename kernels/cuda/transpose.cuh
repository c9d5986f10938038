#pragma once

#include "kernels/cuda/vector.cuh"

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

  SKUD_INLINE void Load() const {
    using Batch = Run<T, kLanes, 1, kInAligned>;
    constexpr int kCount = (kRows + kHalo) * kRowVectors;
    constexpr int kPasses = (kCount + kThreads - 1) / kThreads;
    const auto length = static_cast<Index>(arguments_.in.length);
    Array<Batch, kPasses> batches;
    U32 loaded = 0;
    U32 at_end = 0;
    SKUD_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      // Lanes past the end of a row are loaded, and never stored. Only the storage's end matters.
      const int i = pass * kThreads + static_cast<int>(threadIdx.x);
      Index position = 0;
      if (i >= kCount || !Locate(i, position)) continue;
      if (position + Batch::kReach <= length) {
        batches[pass].Load(arguments_.in.data + position, Index{1});
        loaded |= 1U << pass;
      } else {
        at_end |= 1U << pass;
      }
    }
    SKUD_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      const int i = pass * kThreads + static_cast<int>(threadIdx.x);
      if ((loaded >> pass & 1) != 0) tile_[Swizzle(i)] = batches[pass].Value();
    }
    for (; at_end != 0; at_end &= at_end - 1) {
      const int i =
          (__ffs(static_cast<int>(at_end)) - 1) * kThreads + static_cast<int>(threadIdx.x);
      Index position = 0;
      Locate(i, position);
      tile_[Swizzle(i)] = Vector::Generate(
          [&](int j) { return arguments_.in.data[Min(position + j, length - 1)]; });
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
      const int i = first + static_cast<int>(threadIdx.x);
      const int column = i / kAbreast % kGroups * kTogether;
      const int chunk = i % kAbreast + i / (kAbreast * kGroups) * kAbreast;
      if (chunk < kChunks && a_ + column < arguments_.a_extent)
        StoreChunks<kTogether>(column, chunk);
    }
  }

 private:
  // Where the tile's i-th vector lies in the input, if it does.
  SKUD_INLINE bool Locate(int i, Index& position) const {
    const Index a = a_ + i % kRowVectors * kLanes;
    const Index b = b_ + i / kRowVectors - kHalo;
    if (a >= arguments_.a_extent || b < 0 || b >= arguments_.b_extent) return false;
    position = in_batch_ + b * arguments_.in_strides[kRank - 1] + a;
    return true;
  }

  // A warp reads rows that are kLanes apart, which would all fall in the same banks. So each group
  // of kLanes rows has its vectors permuted differently.
  static SKUD_INLINE int Swizzle(int i) {
    return i ^ (static_cast<U32>(i) / kColumns % Min(kBankVectors, kColumns));
  }

  template <int kTogether>
  SKUD_INLINE void StoreChunks(int column, int chunk) const {
    const Index row_stride = arguments_.out_strides[kRank - 2];
    T* const out = arguments_.out + (out_batch_ + (a_ + column) * row_stride);
    const int row = chunk * kLanes - (kOutAligned ? 0 : Misalignment<kLanes>(out));
    const Index b = b_ + row;
    if (b >= arguments_.b_extent) return;

    Array<Vec<T, kTogether>, kLanes> cells;
    SKUD_UNROLL
    for (int j = 0; j < kLanes; ++j) {
      const Vector* vector = tile_ + Swizzle((row + kHalo + j) * kRowVectors + column / kLanes);
      cells[j] = Vec<T, kTogether>::Load(reinterpret_cast<const T*>(vector) + column % kLanes);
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
