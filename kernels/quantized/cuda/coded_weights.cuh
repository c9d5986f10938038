#pragma once

#include "kernels/gemm/cuda/tile_product.cuh"
#include "kernels/quantized/cuda/forms.cuh"

namespace skud::device {

// A quantised weight, as tile_product.cuh has Weights. No weight is ever rounded: tensor cores
// multiply x by code - zero, which is exact in 16 bits, and each run's sum is then scaled in f32.
// An offset is multiplied by the run's sum of x, which a fragment of ones gives.
//
// The arguments are `x` and `rows`, as operands.cuh has them; the forms `codes`, `scales` and
// `offsets`, of `padded_k` terms; and `zero`. Offset is void if there are none.
template <int kBits, int kRun, typename Scale, typename Offset, bool kHasFlatRows>
struct CodedWeights {
  static constexpr bool kHasOffsets = !kIsSame<Offset, void>;
  static constexpr int kFields = CodesForm<kBits>::kFields;
  static constexpr int kPieceTerms = CodesForm<kBits>::kPieceTerms;

  static SKUD_INLINE auto* RowOfX(const auto& a, auto /*batch*/, auto row) {
    if constexpr (kHasFlatRows) {
      return static_cast<decltype(portable::RowOfX(a, 0))>(a.x + I64{row} * a.rows[1]);
    } else {
      return portable::RowOfX(a, row);
    }
  }

  template <typename Shape>
  static SKUD_INLINE void Fill(const auto& a, auto /*batch*/, auto column, auto step,
                               Piece* stage) {
    const int strips = static_cast<int>(Min<I64>(a.n - column, Shape::kColumns) + 15) / 16;
    // Each strip has so many pieces for each run.
    const auto copy = [&]<int kRunPieces>(Piece* to, const void* form) {
      const I64 stride = I64{a.padded_k / kRun} * kRunPieces;
      CopyRuns<Shape::Core::kThreads, Shape::kColumns / 16, Shape::kTerms / kRun * kRunPieces>(
          to, static_cast<const Piece*>(form) + column / 16 * stride, step, stride, strips);
    };
    copy.template operator()<kRun * kBits / 8>(stage, a.codes);
    copy.template operator()<sizeof(Scale)>(ScalesOf<Shape>(stage), a.scales);
    if constexpr (kHasOffsets)
      copy.template operator()<sizeof(Offset)>(OffsetsOf<Shape>(stage), a.offsets);
  }

  template <typename Shape>
  static SKUD_INLINE void Multiply(const auto& a, Piece* stage, typename Shape::X x, int row,
                                   int column, typename Shape::Sums& sums) {
    using Core = typename Shape::Core;
    using T = typename Core::Element;
    const Widener<T> widen(static_cast<F32>(a.zero));
    const U32 one = PairOf<T>(1, 1);
    Array<Piece, Shape::kAlongColumns> codes;
    Array<Array<typename Core::Right, 2>, Shape::kAlongRows> rights;
    typename Shape::Sums of_run{};
    Array<typename Core::Sums, Shape::kAlongRows> of_x{};
    SKUD_UNROLL
    for (int k = 0; k < Shape::kTerms; k += 16) {
      SKUD_UNROLL
      for (int i = 0; i < Shape::kAlongRows; ++i) {
        if (k % 32 == 0) rights[i] = x.Rights(row + 8 * i, k);
        if (kHasOffsets)
          Mma(typename Core::Left{{{one, one, one, one}}}, rights[i][k / 16 % 2], of_x[i]);
      }
      SKUD_UNROLL
      for (int j = 0; j < Shape::kAlongColumns; ++j) {
        if (k % kPieceTerms == 0)
          codes[j] =
              stage[((column / 16 + j) * (Shape::kTerms / kPieceTerms) + k / kPieceTerms) * kWarp +
                    Lane()];
        typename Core::Left left;
        SKUD_UNROLL
        for (int r = 0; r < 4; ++r) {
          const int place = k % kPieceTerms / 4 + r;
          left[r] = widen(codes[j].words[place / kFields] >> place % kFields * kBits);
        }
        SKUD_UNROLL
        for (int i = 0; i < Shape::kAlongRows; ++i) Mma(left, rights[i][k / 16 % 2], of_run[j][i]);
      }
      if ((k + 16) % kRun != 0) continue;
      AddRun<Shape>(stage, column / 16, k / kRun, of_run, of_x, sums);
      of_run = {};
      of_x = {};
    }
  }

  // Summing the two parts apart, and before scaling, may overflow or meet opposite infinities where
  // the product itself does not. So a sum that is not finite is made again, a term at a time.
  static SKUD_INLINE F32 Settled(const auto& a, F32 sum, I64 row, I64 column) {
    if (sum * 0 == 0) return sum;
    const auto* const x = RowOfX(a, 0, row);
    sum = 0;
    SKUD_NO_UNROLL
    for (I64 k = 0; k < a.k && !IsNan(sum); ++k) {
      const I64 place = PlaceOfFactor(a.padded_k / kRun, column, k / kRun);
      const U32 code = CodesForm<kBits>::CodeAt(a.codes, a.padded_k / kPieceTerms, column, k);
      F32 weight = Widen(a.scales[place]) * (static_cast<F32>(code) - static_cast<F32>(a.zero));
      if constexpr (kHasOffsets) weight += Widen(a.offsets[place]);
      sum += Widen(x[k * a.x_step]) * weight;
    }
    return sum;
  }

 private:
  // A code is set into the fraction of a float whose last bit is worth 1. bf16's has only 7 bits,
  // so there the eighth goes into an exponent, and turns 128 into 256.
  template <typename T>
  class Widener {
   public:
    SKUD_INLINE explicit Widener(F32 zero) : shift_(PairOf<T>(-kBase - zero, -kBase - zero)) {}

    // The lowest field of each half of the word, less the zero.
    SKUD_INLINE U32 operator()(U32 fields) const {
      if constexpr (kIsInTwoParts) {
        const U32 top =
            AddPairs<T>(MaskAndSet<0x800080, kBaseBits>(fields), 0xC380C380);  // Less 256.
        return AddPairs<T>(AddPairs<T>(MaskAndSet<0x7F007F, kBaseBits>(fields), top), shift_);
      } else {
        return AddPairs<T>(MaskAndSet<((1U << kBits) - 1) * 0x10001, kBaseBits>(fields), shift_);
      }
    }

   private:
    static constexpr bool kIsInTwoParts = kIsSame<T, Bf16> && kBits == 8;
    static constexpr U32 kBaseBits = kIsSame<T, F16> ? 0x64006400 : 0x43004300;
    static constexpr F32 kBase = kIsInTwoParts ? 0 : (kIsSame<T, F16> ? 1024 : 128);

    U32 shift_;
  };

  template <typename Shape>
  static SKUD_INLINE Piece* ScalesOf(Piece* stage) {
    return stage + Shape::kColumns * Shape::kTerms * kBits / 128;
  }

  template <typename Shape>
  static SKUD_INLINE Piece* OffsetsOf(Piece* stage) {
    return ScalesOf<Shape>(stage) + Shape::kColumns / 16 * (Shape::kTerms / kRun) * sizeof(Scale);
  }

  template <typename Shape>
  static SKUD_INLINE void AddRun(Piece* stage, int strip, int run, const auto& of_run,
                                 const auto& of_x, auto& sums) {
    SKUD_UNROLL
    for (int j = 0; j < Shape::kAlongColumns; ++j) {
      const auto add = [&]<typename Factor>(const Piece* factors, auto term_of) {
        const auto pair = reinterpret_cast<const Vec<Factor, 2>*>(
            factors)[((strip + j) * (Shape::kTerms / kRun) + run) * 8 + Lane() / 4];
        SKUD_UNROLL
        for (int s = 0; s < 4 * Shape::kAlongRows; ++s) {
          F32& sum = sums[j][s / 4][s % 4];
          sum = MultiplyAdd(Widen(pair[s % 4 / 2]), term_of(s / 4, s % 4), sum);
        }
      };
      add.template operator()<Scale>(ScalesOf<Shape>(stage),
                                     [&](int i, int s) { return of_run[j][i][s]; });
      if constexpr (kHasOffsets)
        add.template operator()<Offset>(OffsetsOf<Shape>(stage),
                                        [&](int i, int s) { return of_x[i][s]; });
    }
  }
};

}  // namespace skud::device
