#pragma once

#include "kernels/quantized/cpu/strip.simd.h"

namespace skud::simd {

constexpr Vec<I32> kOnes = Vec<I32>{} + 0x00010001;

// Multiplies integers, after x is rounded to 8 bits. A block's sum is exact, and starts from what
// takes the zero out. It is then scaled and added to the f32 sum, so every way below gives the same
// bits.
//
//   quads   four bytes by four bytes, into 32 bits. VNNI has an instruction for it
//   pairs   for 4-bit codes: two bytes by two bytes, into 16 bits, which hold half a block
//   halves  for 8-bit codes, whose pairs would saturate: two 16-bit numbers by two, into 32 bits
template <typename Weights, bool kHasVnni>
struct IntegerArithmetic {
  using Strip = Weights;
  using Part = Vec<I32>;
  static constexpr bool kTakesQuads = kHasVnni || !kHasAvx2;
  static constexpr bool kTakesPairs = !kTakesQuads && Strip::kBits == 4;
  static constexpr bool kTakesHalves = !kTakesQuads && Strip::kBits == 8;
  // A word is one step, or two: its even codes, and its odd ones.
  static constexpr int kWordSteps = kTakesQuads && Strip::kBits == 8 ? 1 : 2;
  static constexpr int kSteps = Strip::kWords * kWordSteps;
  static constexpr int kMostDepth = 32;

  struct Row {
    I32 terms[kSteps];
    I32 start;
    F32 scale;
    F32 sum;
  };

  static SKUD_FORCED void Arrange(const BlockOfX& terms, I32 zero, Row& row) {
    const F32 scale = ScaleFor(terms);
    const F32 inverse = 1 / scale;
    Octets rounded[4];
    SKUD_UNROLLED
    for (int i = 0; i < 4; ++i)
      rounded[i] =
          BitCast<Octets>(terms[i] * inverse + kShifter<F32>) - BitCast<I32>(kShifter<F32>);
    Octets sums = rounded[0] + rounded[1] + (rounded[2] + rounded[3]);
    sums += Shuffle<Partner<1>>(sums, sums);
    sums += Shuffle<Partner<2>>(sums, sums);
    row.start = kTakesPairs ? (-zero * sums[0] & 0xFFFF) | -zero * sums[4] << 16
                            : -zero * (sums[0] + sums[4]);
    row.scale = scale;
    if constexpr (Strip::kHasOffsets) row.sum = scale * static_cast<F32>(sums[0] + sums[4]);
    if constexpr (kTakesHalves) {
      SKUD_UNROLLED
      for (int i = 0; i < kSteps; i += 8) {
        const auto mixed =
            BitCast<Vec<U16, 16>>((rounded[i / 4] & 0xFFFF) | rounded[i / 4 + 1] << 16);
        const auto ordered = Shuffle<InOrderOfSteps<2>>(mixed, mixed);
        __builtin_memcpy(row.terms + i, &ordered, Min(kSteps - i, 8) * sizeof(I32));
      }
    } else {
      const auto mixed = BitCast<Vec<U8, 32>>((rounded[0] & 255) | (rounded[1] & 255) << 8 |
                                              (rounded[2] & 255) << 16 | rounded[3] << 24);
      const auto ordered = Shuffle<InOrderOfSteps<4>>(mixed, mixed);
      __builtin_memcpy(row.terms, &ordered, sizeof(row.terms));
    }
  }

  static SKUD_FORCED Part PartOf(const Strip& strip, int step, int v) {
    const Vec<U32> word = strip.WordOf(step / kWordSteps, v);
    if constexpr (kWordSteps == 1) {
      return BitCast<Part>(word);
    } else if constexpr (kTakesHalves) {
      return step % 2 == 0 ? BitCast<Part>(word & 0x00FF00FF)
                           : BitCast<Part>(BitCast<Vec<U16>>(word) >> 8);
    } else {
      return BitCast<Part>(word >> step % 2 * 4 & 0x0F0F0F0F);
    }
  }

  // NOLINTBEGIN(bugprone-branch-clone): the check takes all assembly for the same.
  static SKUD_FORCED void Add(Part codes, Part x, Part& sum) {
    [[maybe_unused]] Part product;
    if constexpr (kTakesPairs) {
      SKUD_X86_ACCESS("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0" : "+v"(sum),
                      "=&v"(product) : "v"(codes), "v"(x));
    } else if constexpr (kTakesHalves) {
      SKUD_X86_ACCESS("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sum),
                      "=&v"(product) : "v"(codes), "v"(x));
    } else if constexpr (kHasVnni && kHasAvx512) {
      SKUD_X86_ACCESS("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(codes), "v"(x));
    } else if constexpr (kHasVnni) {
      SKUD_X86_ACCESS("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(codes), "x"(x));
    } else {
      SKUD_UNROLLED
      for (int bit = 0; bit < 32; bit += 8) sum += (codes >> bit & 255) * (x << (24 - bit) >> 24);
    }
  }
  // NOLINTEND(bugprone-branch-clone)

  template <int kRows, typename Source>
  static SKUD_APART void Multiply(const Row* rows, const Source& given, I64 blocks, F32* sums) {
    using V = Vec<F32>;
    constexpr int kVectors = Strip::kVectors;
    Source source = given;
    SKUD_ROLLED
    for (; blocks > 0; --blocks, rows += kRows, source.Next()) {
      Part tile[kRows][kVectors];
      SKUD_UNROLLED
      for (int i = 0; i < kRows * kVectors; ++i)
        tile[i / kVectors][i % kVectors] = Splat<Part>(rows[i / kVectors].start);
      AddBlock<IntegerArithmetic>(rows, source, tile);
      if constexpr (kRows * kVectors > 4)
        asm("" : "+r"(sums));  // There are no registers to keep them in.
      SKUD_UNROLLED
      for (int i = 0; i < kRows * kVectors; ++i) {
        const Row& row = rows[i / kVectors];
        V sum = MulAdd(TotalOf(tile[i / kVectors][i % kVectors]),
                       source.ScaleOf(i % kVectors) * row.scale, Load<V>(sums + i * Strip::kCount));
        if constexpr (Strip::kHasOffsets)
          sum = MulAdd(source.OffsetOf(i % kVectors), Splat<V>(row.sum), sum);
        Store(sums + i * Strip::kCount, sum);
      }
    }
  }

 private:
  using Octets = Vec<I32, 8>;

  // For a vector whose word i has kPerWord terms: i, i + 8 and so on.
  template <int kPerWord>
  struct InOrderOfSteps {
    static constexpr int At(int i, int /*lanes*/) {
      const int step = i / kPerWord;
      const int term = kWordSteps == 1 ? i : step / 2 * 2 * kPerWord + i % kPerWord * 2 + step % 2;
      return term % 8 * kPerWord + term / 8;
    }
  };

  static SKUD_FORCED F32 ScaleFor(const BlockOfX& terms) {
    const auto larger = [](Octets x, Octets y) SKUD_LAMBDA { return x > y ? x : y; };
    const auto size = [&](int i) SKUD_LAMBDA { return BitCast<Octets>(terms[i]) & 0x7FFFFFFF; };
    const I32 largest =
        Across(larger(larger(size(0), size(1)), larger(size(2), size(3))), larger)[0];
    bool are_bytes =
        largest <= BitCast<I32>(128.0F) && BitCast<F32>(largest) == Whole(BitCast<F32>(largest));
    for (int i = 0; are_bytes && i < 4; ++i)
      are_bytes = !Any((terms[i] != Whole(terms[i])) | (terms[i] > 127));
    return ScaleOfBlock(largest, are_bytes);
  }

  static SKUD_FORCED Vec<F32> TotalOf(Part sum) {
    if constexpr (kTakesPairs) {
      SKUD_X86_ACCESS("vpmaddwd %1, %0, %0" : "+v"(sum) : "m"(kOnes));
    }
    return Convert<F32>(sum);
  }
};

}  // namespace skud::simd
