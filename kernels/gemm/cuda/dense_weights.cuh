#pragma once

#include "kernels/gemm/cuda/tile_product.cuh"

namespace skud::device {

// A GEMM's B, as tile_product.cuh has Weights. The arguments are `x` and `b`, with `x_strides` and
// `b_strides`: of the batch, the rows and the columns.
template <bool kRunsAlongK, bool kIsAligned>
struct DenseWeights {
  template <typename Shape>
  using B = Tile<typename Shape::Core::Element, kRunsAlongK ? Shape::kColumns : Shape::kTerms,
                 kRunsAlongK ? Shape::kTerms : Shape::kColumns>;

  static SKUD_INLINE auto* RowOfX(const auto& a, auto batch, auto row) {
    return a.x + (I64{batch} * a.x_strides[0] + I64{row} * a.x_strides[1]);
  }

  template <typename Shape>
  static SKUD_INLINE void Fill(const auto& a, auto batch, auto column, auto step, Piece* stage) {
    const auto term = step * Shape::kTerms;
    const auto* const first = a.b + (batch * a.b_strides[0] + column * a.b_strides[2]);
    const auto row_at = [&](int i) { return first + I64{i} * a.b_strides[kRunsAlongK ? 2 : 1]; };
    B<Shape>(stage).template Fill<Shape::Core::kThreads, kIsAligned>(
        row_at, kRunsAlongK && kIsAligned ? term : term * a.b_strides[1],
        a.b_strides[kRunsAlongK ? 1 : 2], kRunsAlongK ? a.n - column : a.k - term,
        kRunsAlongK ? a.k - term : a.n - column);
  }

  template <typename Shape>
  static SKUD_INLINE void Multiply(const auto& /*a*/, Piece* stage, typename Shape::X x, int row,
                                   int column, typename Shape::Sums& sums) {
    SKUD_UNROLL
    for (int k = 0; k < Shape::kTerms; k += 32) {
      Array<Array<typename Shape::Core::Right, 2>, Shape::kAlongRows> rights;
      SKUD_UNROLL
      for (int i = 0; i < Shape::kAlongRows; ++i) rights[i] = x.Rights(row + 8 * i, k);
      SKUD_UNROLL
      for (int half = 0; half < 2; ++half) {
        SKUD_UNROLL
        for (int j = 0; j < Shape::kAlongColumns; ++j) {
          const typename Shape::Core::Left left =
              kRunsAlongK ? B<Shape>(stage).Left(column + 16 * j, k + 16 * half)
                          : B<Shape>(stage).LeftOfTranspose(k + 16 * half, column + 16 * j);
          SKUD_UNROLL
          for (int i = 0; i < Shape::kAlongRows; ++i) Mma(left, rights[i][half], sums[j][i]);
        }
      }
    }
  }

  static SKUD_INLINE F32 Settled(const auto& /*a*/, F32 sum, I64 /*row*/, I64 /*column*/) {
    return sum;
  }
};

}  // namespace skud::device
