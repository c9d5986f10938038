#pragma once

#include "kernels/quantized/cpu/strip.simd.h"

namespace skud::simd {

// Multiplies in f32, as a GEMM over the dequantised weights would.
template <typename Weights>
struct FloatArithmetic {
  using Strip = Weights;
  using Part = Vec<F32>;
  static constexpr int kSteps = Strip::kBlock;
  static constexpr int kMostDepth =
      8;  // In blocks. It is also the least, which fixes the order of summation.

  struct Row {
    F32 terms[kSteps];
  };

  static SKUD_FORCED void Arrange(const BlockOfX& terms, I32 /*zero*/, Row& row) {
    SKUD_UNROLLED
    for (int i = 0; i < kSteps / 8; ++i) Store(row.terms + 8 * i, terms[i]);
  }

  // A code is masked where it lies in its half of a word, under the exponent that makes its last
  // bit worth 1.
  static SKUD_FORCED Part PartOf(const Strip& strip, int step, int v) {
    const int bit = step * Strip::kBits % 32;
    const U32 exponent = (150U - bit % 16) << 23;
    const Vec<U32> half = strip.WordOf(step * Strip::kBits / 32, v) >> (bit & 16);
    const Part code = BitCast<Part>((half & (((1U << Strip::kBits) - 1) << bit % 16)) | exponent) -
                      (BitCast<F32>(exponent) + static_cast<F32>(strip.zero));
    if constexpr (Strip::kHasOffsets) {
      return MulAdd(code, strip.ScaleOf(v), strip.OffsetOf(v));
    } else {
      return code * strip.ScaleOf(v);
    }
  }

  static SKUD_FORCED void Add(Part weights, Part x, Part& sum) { AddProduct(weights, x, sum); }

  template <int kRows, typename Source>
  static SKUD_APART void Multiply(const Row* rows, const Source& given, I64 blocks, F32* sums) {
    constexpr int kVectors = Strip::kVectors;
    Source source = given;
    Part tile[kRows][kVectors];
    SKUD_UNROLLED
    for (int i = 0; i < kRows * kVectors; ++i) tile[i / kVectors][i % kVectors] = Part{};
    SKUD_ROLLED
    for (; blocks > 0; --blocks, rows += kRows, source.Next())
      AddBlock<FloatArithmetic>(rows, source, tile);
    SKUD_UNROLLED
    for (int i = 0; i < kRows * kVectors; ++i)
      Store(sums + i * Strip::kCount,
            Load<Part>(sums + i * Strip::kCount) + tile[i / kVectors][i % kVectors]);
  }
};

}  // namespace skud::simd
