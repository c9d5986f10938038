#pragma once

#include "kernels/common/cpu/elements.simd.h"
#include "kernels/common/cpu/square.simd.h"

// Copies blocks of a GEMM's operands into the form that its inner loop reads: words in the math
// precision, or with kPairs words of two bf16 that are neighbours along K. What lies past an
// operand's end is zeros.

namespace skud::simd {

template <typename T, bool kPairs>
struct Packer {
  using Word = Choose<kPairs, U32, Math<T>>;
  using V = Vec<Word>;
  static constexpr int kCount = kLanes<V>;
  static constexpr int kTermsPerWord = kPairs ? 2 : 1;

  // A vector of words from a run along K, of which `left` terms remain.
  static SKUD_FORCED V AlongK(const T* from, I64 step, I64 left) {
    const auto terms =
        LoadSome<kCount * kTermsPerWord>(from, step, Min<I64>(left, kCount * kTermsPerWord));
    if constexpr (kPairs) {
      return BitCast<V>(terms);
    } else {
      return Widened<T>(terms);
    }
  }

  // `rows` runs of `terms`, `pitch` words apart. Rows from there up to `padded_rows` repeat the
  // last.
  static SKUD_APART void Rows(const T* from, I64 stride, I64 step, I64 rows, I64 terms, Word* to,
                              I64 pitch, I64 padded_rows) {
    constexpr I64 kTerms = kCount * kTermsPerWord;
    for (I64 i = 0; i < padded_rows; ++i, to += pitch) {
      const T* const row = from + Min(i, rows - 1) * stride;
      I64 k = 0;
      if (step == 1) {
        for (; k + kTerms <= terms; k += kTerms)
          Store(to + k / kTermsPerWord, AlongK(row + k, 1, kTerms));
      }
      for (; k < terms; k += kTerms)
        Store(to + k / kTermsPerWord, AlongK(row + k * step, step, terms - k));
    }
  }

  // `terms` rows of `columns`, as panels of kWidth columns that lie `pitch` words apart. A panel
  // has room for a whole number of squares.
  template <int kWidth>
  static SKUD_APART void Panels(const T* from, I64 k_stride, I64 column_stride, I64 terms,
                                I64 columns, Word* to, I64 pitch) {
    const I64 padded = CeilDiv(columns, kWidth) * kWidth;
    const auto place = [&](I64 k, I64 column) SKUD_LAMBDA {
      return to + column / kWidth * pitch + k / kTermsPerWord * kWidth + column % kWidth;
    };
    if (k_stride == 1 && column_stride != 1) {
      for (I64 j = 0; j < padded; j += kCount) {
        for (I64 k = 0; k < terms; k += kCount * kTermsPerWord) {
          Square(from + Min(j, columns - 1) * column_stride + k, column_stride,
                 Max<I64>(columns - j, 1), terms - k, place(k, j), kWidth);
        }
      }
      return;
    }
    for (I64 k = 0; k < terms; k += kTermsPerWord) {
      const T* const row = from + k * k_stride;
      const bool has_second = k + 1 < terms;
      I64 j = 0;
      for (; column_stride == 1 && j + kWidth <= columns; j += kWidth) {
        Word* const panel = place(k, j);
        SKUD_UNROLLED
        for (int v = 0; v < kWidth; v += kCount)
          Store(panel + v, AlongN(row + j + v, k_stride, 1, kCount, has_second));
      }
      for (; j < padded; j += kCount) {
        Store(place(k, j), j >= columns ? V{}
                                        : AlongN(row + j * column_stride, k_stride, column_stride,
                                                 Min<I64>(columns - j, kCount), has_second));
      }
    }
  }

 private:
  static SKUD_FORCED V AlongN(const T* from, I64 k_stride, I64 step, I64 count, bool has_second) {
    const auto first = LoadSome<kCount>(from, step, count);
    if constexpr (kPairs) {
      const V second =
          has_second ? Convert<U32>(LoadSome<kCount>(from + k_stride, step, count)) : V{};
      return Convert<U32>(first) | second << 16;
    } else {
      return Widened<T>(first);
    }
  }

  // From columns that are contiguous along K.
  static SKUD_FORCED void Square(const T* from, I64 stride, I64 columns, I64 terms, Word* to,
                                 I64 pitch) {
    constexpr I64 kTerms = kCount * kTermsPerWord;
    Word square[kCount * kCount];
    const Word* words = square;
    I64 words_stride = kCount;
    if (kSize<T> * kTermsPerWord == kSize<Word> && columns >= kCount && terms >= kTerms &&
        stride % kTermsPerWord == 0) {
      words = reinterpret_cast<const Word*>(from);
      words_stride = stride / kTermsPerWord;
    } else {
      Rows(from, stride, 1, Min<I64>(columns, kCount), Min(terms, kTerms), square, kCount, kCount);
    }
    TransposeSquare(words, words_stride, to, pitch);
  }
};

}  // namespace skud::simd
