#pragma once

#include "kernels/common/cuda/plain.cuh"
#include "kernels/common/cuda/tensor_ptx.cuh"
#include "kernels/quantized/operands.cuh"

// The forms that the prepare step puts a quantised weight in. Both take 16 columns at a time, a
// *strip*, and pad K to whole steps of any variant.
//
// Codes are unsigned, and in the order of a left fragment's registers. A piece holds one lane's
// codes for 256 / bits terms, and the 32 lanes' pieces lie together. Each half of a word has 16 /
// bits fields, and a field of both halves is one register. So one shift and one mask widen two
// codes.
//
// Scales and offsets have one entry for each *run* of terms, which lies within a group. A lane's
// two columns are neighbours.

namespace skud::device {

template <int kBits>
struct CodesForm {
  static constexpr int kFields = 16 / kBits;
  static constexpr int kPieceTerms = 256 / kBits;

  // `pieces` is what a lane has of a strip.
  static SKUD_INLINE U32 CodeAt(const U32* form, I64 pieces, I64 column, I64 term) {
    const auto own = static_cast<int>(term % kPieceTerms);
    const int place = own / 8 * 2 + static_cast<int>(column / 8 % 2);
    const I64 piece =
        (column / 16 * pieces + term / kPieceTerms) * kWarp + column % 8 * 4 + own % 8 / 2;
    return form[4 * piece + place / kFields] >> (own % 2 * 16 + place % kFields * kBits) &
           ((1U << kBits) - 1);
  }

  // A thread makes one piece. The arguments are `operand`, `form`, `n`, `k` and `pieces`, and those
  // of portable::CodeAt. If they are aligned, rows are whole pieces on their boundaries.
  template <bool kIsAligned>
  static SKUD_INLINE void Prepare(const auto& a) {
    const I64 unit = UnitOfThisThread();
    const auto strip = Divide(static_cast<decltype(+a.n)>(unit / kWarp), a.pieces);
    const I64 first_term = (unit / kWarp - I64{strip} * a.pieces[0]) * kPieceTerms;
    if (strip * I64{16} >= a.n) return;
    Piece piece{};
    SKUD_UNROLL
    for (int half = 0; half < 2; ++half) {
      const I64 column = I64{strip} * 16 + 8 * half + Lane() / 4;
      Array<Piece, 2> row{};
      SKUD_UNROLL
      for (int p = 0; kIsAligned && p < 2; ++p) {
        const I64 term = first_term + p * kPieceTerms / 2;
        if (column < a.n && term < a.k)
          row[p] = *reinterpret_cast<const Piece*>(a.operand + (column * a.code_strides[0] + term) /
                                                                   (8 / kBits));
      }
      SKUD_UNROLL
      for (int eight = 0; eight < kPieceTerms / 8; ++eight) {
        const I64 term = first_term + 8 * eight + Lane() % 4 * 2;
        U32 pair = 0;
        if constexpr (!kIsAligned) {
          if (column < a.n && term < a.k)
            pair = portable::CodeAt<kBits>(a, a.operand, column, term);
          if (column < a.n && term + 1 < a.k)
            pair |= portable::CodeAt<kBits>(a, a.operand, column, term + 1) << 16;
        } else if constexpr (kBits == 4) {
          const U32 byte = row[eight / 4].words[eight % 4] >> Lane() % 4 * 8;
          pair = (byte & 15) | (byte << 12 & 0xF0000);
        } else {
          const auto& words = row[eight / 2].words;
          const U32 bytes = __byte_perm(words[eight % 2 * 2], words[eight % 2 * 2 + 1],
                                        0x100 + 0x202 * (Lane() % 4));
          pair = (bytes & 0xFF00FF) ^ static_cast<U32>(a.flip) * 0x10001;
        }
        piece.words[(2 * eight + half) / kFields] |= pair << (2 * eight + half) % kFields * kBits;
      }
    }
    reinterpret_cast<Piece*>(a.form)[unit] = piece;
  }

  // A thread writes one byte of the operand. Rows of 4-bit codes must be whole bytes.
  static SKUD_INLINE void Undo(const auto& a) {
    constexpr int kPerByte = 8 / kBits;
    const I64 column = UnitOfThisThread() / (a.k / kPerByte);
    const I64 term = UnitOfThisThread() % (a.k / kPerByte) * kPerByte;
    if (column >= a.n) return;
    U32 byte = CodeAt(a.form, a.pieces[0], column, term) ^ static_cast<U32>(a.flip);
    if (kBits == 4) byte |= CodeAt(a.form, a.pieces[0], column, term + 1) << 4;
    a.operand[(column * a.code_strides[0] + term * a.code_strides[1]) / kPerByte] =
        static_cast<U8>(byte);
  }
};

// Where a factor lies in its form, which has `runs` for each strip.
SKUD_INLINE I64 PlaceOfFactor(I64 runs, I64 column, I64 run) {
  return (column / 16 * runs + run) * 16 + column % 8 * 2 + column / 8 % 2;
}

// A thread moves one factor. The arguments are `operand` with its `strides`, `form`, `undoes`, `n`,
// `groups`, `runs` and `group_runs`.
SKUD_INLINE void MoveFactors(const auto& a) {
  using Index = decltype(+a.n);
  const auto entry = static_cast<Index>(UnitOfThisThread() / 16);
  const Index strip = Divide(entry, a.runs);
  const Index run = entry - strip * a.runs[0];
  const Index group = Divide(run, a.group_runs);
  const I64 column = I64{strip} * 16 + threadIdx.x % 16;
  if (I64{strip} * 16 >= a.n) return;
  const bool is_there = column < a.n && group < a.groups;
  auto& in_form = a.form[PlaceOfFactor(a.runs[0], column, run)];
  const I64 place = column * a.strides[0] + I64{group} * a.strides[1];
  if (a.undoes == 0) {
    in_form = is_there ? a.operand[place] : 0;
  } else if (is_there && run == group * a.group_runs[0]) {
    a.operand[place] = in_form;
  }
}

}  // namespace skud::device
