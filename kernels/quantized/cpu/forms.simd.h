#pragma once

#include "kernels/common/cpu/elements.simd.h"
#include "kernels/common/cpu/square.simd.h"
// Those must come first.
#include "kernels/quantized/operands.cuh"

// The forms in which kernels read weights: panels of 16 columns, so that each 32-bit lane is one
// column and no sum runs across lanes. A panel of codes has its columns' first words, then their
// second, and so on. Codes are unsigned there, and each group is padded to whole blocks. A panel of
// scales or offsets has its columns' first groups, then their second.

namespace skud::simd {

constexpr int kPanelColumns = 16;

// Packs words [first, first + count) of a panel. The codes are `is_regular` if each row is whole
// words as it lies. It prefetches the rows that are so many panels further on.
template <int kBits, int kBlock>
SKUD_APART void PackCodes(const auto& a, const U8* codes, I64 panel, I64 first, I64 count, U32* to,
                          I64 panels_ahead) {
  constexpr int kTerms = 32 / kBits;
  constexpr int kSide = kLanes<Vec<U32>>;
  const I64 columns = Min<I64>(a.n - panel * kPanelColumns, kPanelColumns);
  if (columns < kPanelColumns) __builtin_memset(to, 0, count * kLineBytes);
  if (a.is_regular == 0) {
    const I64 group_words = CeilDiv(a.group, kBlock) * kBlock / kTerms;
    for (I64 w = 0; w < count; ++w) {
      const I64 within = (first + w) % group_words * kTerms;
      const I64 term = (first + w) / group_words * a.group + within;
      for (I64 j = 0; j < columns; ++j) {
        U32 word = 0;
        for (I64 t = 0; t < Min<I64>(a.group - within, kTerms); ++t)
          word |= CodeAt<kBits>(a, codes, panel * kPanelColumns + j, term + t) << t * kBits;
        to[w * kPanelColumns + j] = word;
      }
    }
    return;
  }
  const I64 pitch = a.code_strides[0] / kTerms;
  const U32* const from =
      reinterpret_cast<const U32*>(codes) + panel * kPanelColumns * pitch + first;
  I64 w = 0;
  for (; columns == kPanelColumns && w + kSide <= count; w += kSide) {
    for (int j = 0; j < kPanelColumns && w % 16 == 0; ++j)
      Prefetch(from + j * pitch + w, panels_ahead * pitch * kLineBytes);
    for (int j = 0; j < kPanelColumns; j += kSide)
      TransposeSquare(from + j * pitch + w, pitch, to + w * kPanelColumns + j, kPanelColumns);
  }
  for (; w < count; ++w) {
    for (I64 j = 0; j < columns; ++j)
      __builtin_memcpy(to + w * kPanelColumns + j, from + j * pitch + w, sizeof(U32));
  }
  const U32 flip = a.flip * 0x01010101;
  for (I64 i = 0; flip != 0 && i < count * kPanelColumns; i += kSide)
    Store(to + i, Load<Vec<U32>>(to + i) ^ flip);
}

// Packs groups [first, first + count) of a panel's scales or offsets.
template <typename T>
SKUD_APART void PackFactors(const T* factors, const I64 (&strides)[2], I64 n, I64 panel, I64 first,
                            I64 count, T* to) {
  const I64 step = strides[1];
  for (I64 j = 0; j < kPanelColumns; ++j) {
    const T* const from =
        factors + Min(panel * kPanelColumns + j, n - 1) * strides[0] + first * step;
    for (I64 g = 0; g < count; ++g) to[g * kPanelColumns + j] = from[g * step];
  }
}

// For these two a unit is a panel. If one `undoes`, it writes the operand from the form.
template <int kBits, int kBlock>
SKUD_FORCED void PrepareCodes(const auto& a, I64 begin, I64 end) {
  for (I64 panel = begin; panel < end && a.undoes == 0; ++panel)
    PackCodes<kBits, kBlock>(a, a.operand, panel, 0, a.words,
                             a.form + panel * a.words * kPanelColumns, 1);
  for (I64 j = begin * kPanelColumns; a.undoes != 0 && j < Min(end * kPanelColumns, a.n); ++j) {
    for (I64 w = 0; w < a.words; ++w) {
      const U32 word =
          a.form[(j / kPanelColumns * a.words + w) * kPanelColumns + j % kPanelColumns] ^
          a.flip * 0x01010101;
      __builtin_memcpy(a.operand + j * a.code_strides[0] * kBits / 8 + 4 * w, &word, sizeof(word));
    }
  }
}

SKUD_FORCED void PrepareFactors(const auto& a, I64 begin, I64 end) {
  for (I64 panel = begin; panel < end && a.undoes == 0; ++panel)
    PackFactors(a.operand, a.strides, a.n, panel, 0, a.groups,
                a.form + panel * a.groups * kPanelColumns);
  for (I64 j = begin * kPanelColumns; a.undoes != 0 && j < Min(end * kPanelColumns, a.n); ++j) {
    for (I64 g = 0; g < a.groups; ++g)
      a.operand[j * a.strides[0] + g * a.strides[1]] =
          a.form[(j / kPanelColumns * a.groups + g) * kPanelColumns + j % kPanelColumns];
  }
}

}  // namespace skud::simd
