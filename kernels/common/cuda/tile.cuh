#pragma once

#include "kernels/common/cuda/tensor_ptx.cuh"

namespace skud::device {

// A matrix of 16-bit elements in shared memory. Each row's pieces are permuted, so that neither
// eight pieces of a row nor one piece of eight rows share a bank. kColumns is a power of two from
// 32 to 256. Fragments begin at multiples of 8 rows and of 8 columns.
template <typename T, int kRows, int kColumns>
class Tile {
 public:
  static constexpr int kRowPieces = kColumns / 8;
  static constexpr int kPieces = kRows * kRowPieces;

  SKUD_INLINE explicit Tile(Piece* first) : first_(first) {}

  // By all threads, from the rows that begin at row_at(i) + offset, with zeros past `rows` and
  // `columns`. If they are aligned, rows are whole pieces on their boundaries, and the copy is
  // asynchronous. What changes from one call to the next belongs in the offset.
  template <int kThreads, bool kIsAligned, typename Index>
  SKUD_INLINE void Fill(auto row_at, I64 offset, Index step, Index rows, Index columns) const {
    constexpr int kRowsAtOnce = kThreads / kRowPieces;
    const int piece = static_cast<int>(threadIdx.x % kRowPieces);
    const int column = 8 * piece;
    const int own = static_cast<int>(threadIdx.x / kRowPieces);
    const auto fill = [&](int first_row) {
      const int row = first_row + own;
      Piece* const to = At(first_row & ~7, first_row % 8 + own, 0, piece);
      if (kRows % kRowsAtOnce != 0 && row >= kRows) return;
      const bool is_there = row < rows && column < columns;
      if constexpr (kIsAligned) {
        CopyAsync(to, Hoisted(row_at(row) + column) + offset, is_there);
      } else {
        const T* const from = is_there ? row_at(row) + offset : nullptr;
        *to = BitCast<Piece>(Vec<T, 8>::Generate([&](int i) {
          return is_there && column + i < columns ? from[(column + i) * step] : T{};
        }));
      }
    };
    if constexpr (kIsAligned) {
      SKUD_UNROLL
      for (int row = 0; row < kRows; row += kRowsAtOnce) fill(row);
    } else {
      SKUD_NO_UNROLL
      for (int row = 0; row < kRows; row += kRowsAtOnce) fill(row);
    }
  }

  // 16 x 16, with its terms along the rows.
  SKUD_INLINE Fragment<T, 4> Left(int row, int column) const {
    return {LoadMatrices<false>(At(row, Lane() % 16, column / 8, Lane() / 16))};
  }

  // 16 x 16, with its terms down the columns.
  SKUD_INLINE Fragment<T, 4> LeftOfTranspose(int row, int column) const {
    return {LoadMatrices<true>(At(row, Lane() / 16 * 8 + Lane() % 8, column / 8, Lane() / 8 % 2))};
  }

  // 8 x 32, as two of 16 terms along the rows.
  SKUD_INLINE Array<Fragment<T, 2>, 2> Rights(int row, int column) const {
    return Halves(LoadMatrices<false>(At(row, Lane() % 8, column / 8, Lane() / 8)));
  }

  // 32 x 8, as two of 16 terms down the columns.
  SKUD_INLINE Array<Fragment<T, 2>, 2> RightsOfTranspose(int row, int column) const {
    return Halves(LoadMatrices<true>(At(row, Lane(), column / 8, 0)));
  }

 private:
  // A fragment's place, and a thread's within it. Kept apart, they leave few addresses to hold.
  SKUD_INLINE Piece* At(int row, int own_row, int piece, int own_piece) const {
    const int turn = kRowPieces == 4 ? own_row >> 1 & 3 : own_row & 7;
    const int own = Hoisted(16 * (own_row * kRowPieces + (((piece & 7) + own_piece) ^ turn)));
    return reinterpret_cast<Piece*>(reinterpret_cast<char*>(first_) + own) +
           (row * kRowPieces + (piece & ~7));
  }

  static SKUD_INLINE Array<Fragment<T, 2>, 2> Halves(const Array<U32, 4>& words) {
    return BitCast<Array<Fragment<T, 2>, 2>>(words);
  }

  Piece* first_;
};

// By all threads: kRuns runs of kPieces each, which lie `stride` apart, and zeros past `runs`. The
// first is the `place`-th of its own.
template <int kThreads, int kRuns, int kPieces>
SKUD_INLINE void CopyRuns(Piece* to, const Piece* from, I64 place, I64 stride, int runs) {
  SKUD_UNROLL
  for (int first = 0; first < kRuns * kPieces; first += kThreads) {
    const int own = static_cast<int>(threadIdx.x);
    const int run = first / kPieces + (kPieces < kThreads ? own / kPieces : 0);
    const int piece = kPieces < kThreads ? own % kPieces : first % kPieces + own;
    if (kRuns * kPieces % kThreads == 0 || run < kRuns)
      CopyAsync(to + first + own, Hoisted(from + (run * stride + piece)) + place * kPieces,
                run < runs);
  }
}

}  // namespace skud::device
