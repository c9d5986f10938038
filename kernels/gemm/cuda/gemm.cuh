#pragma once

#include "kernels/chain/then.cuh"
#include "kernels/common/cuda/team.cuh"
#include "kernels/common/cuda/vector.cuh"
#include "kernels/common/portable/bank.cuh"

// skud's own GEMM kernels, which use no tensor cores.

namespace skud::device {

// Strides are of the batch, the rows and the columns.
template <typename T, typename Index, typename Then>
struct GemmArguments {
  T* out;
  const T* a;
  const T* b;
  const Array<Index, 3>& out_strides;
  const Array<Index, 3>& a_strides;
  const Array<Index, 3>& b_strides;
  const Array<Divisor<Index>, 3>& blocks;  // Along the batch, M and N.
  Index m;
  Index n;
  Index k;
  Index first_column;  // As the Then counts them.
  ThenOperands<Then> then;

  SKUD_INLINE void Store(Index batch, Index row, Index column, Math<T> sum) const {
    if (row >= m || column >= n) return;
    out[batch * out_strides[0] + row * out_strides[1] + column] =
        then.Finish(sum, batch * m + row, first_column + column);
  }
};

constexpr int kSimtThreads = 256;
constexpr int kSimtDepth = 16;

// A sum is banked after each run of this many terms.
constexpr int kChainTerms = 256;

template <typename M, int kRows, int kColumns>
SKUD_INLINE void BankAll(Array<Array<M, kColumns>, kRows>& totals,
                         Array<Array<M, kColumns>, kRows>& sums) {
  SKUD_UNROLL
  for (int i = 0; i < kRows * kColumns; ++i)
    Bank(totals[i / kColumns][i % kColumns], sums[i / kColumns][i % kColumns]);
}

// Copies kSimtDepth x kSide elements into shared memory, with zeros past the edges. Neighbouring
// threads follow whichever dim is contiguous.
template <int kSide, bool kAlongK, typename T, typename Index>
SKUD_INLINE void StageTile(Math<T>* tile, const T* data, Index k_stride, Index k_left, Index stride,
                           Index left) {
  SKUD_UNROLL
  for (int first = 0; first < kSimtDepth * kSide; first += kSimtThreads) {
    const U32 i = first + threadIdx.x;
    const auto k = static_cast<int>(kAlongK ? i % kSimtDepth : i / kSide);
    const auto at = static_cast<int>(kAlongK ? i / kSimtDepth : i % kSide);
    tile[k * (kSide + 1) + at] =
        k < k_left && at < left ? Widen(data[k * k_stride + at * stride]) : 0;
  }
}

// A block computes kSide x kSide outputs, for any strides. Each is made by fused multiply-adds
// in the order of K, so every tile size gives the same bits.
template <int kSide, bool kAAlongK, bool kBAlongK, typename T, typename Index, typename Then>
SKUD_INLINE void SimtGemm(const GemmArguments<T, Index, Then>& arguments, Math<T>* shared) {
  constexpr int kEach = kSide / 16;
  Math<T>* const a_tile = shared;
  Math<T>* const b_tile = shared + kSimtDepth * (kSide + 1);
  const auto at = Unravel<3>(static_cast<Index>(blockIdx.x), arguments.blocks);
  const Index row = at[1] * kSide;
  const Index column = at[2] * kSide;
  const T* const a = arguments.a + (at[0] * arguments.a_strides[0] + row * arguments.a_strides[1]);
  const T* const b =
      arguments.b + (at[0] * arguments.b_strides[0] + column * arguments.b_strides[2]);
  const int x = static_cast<int>(threadIdx.x % 16);
  const int y = static_cast<int>(threadIdx.x / 16);

  Array<Array<Math<T>, kEach>, kEach> totals{};
  Array<Array<Math<T>, kEach>, kEach> sums{};
  SKUD_NO_UNROLL
  for (Index first = 0; first < arguments.k; first += kSimtDepth) {
    StageTile<kSide, kAAlongK>(a_tile, a + first * arguments.a_strides[2], arguments.a_strides[2],
                               arguments.k - first, arguments.a_strides[1], arguments.m - row);
    StageTile<kSide, kBAlongK>(b_tile, b + first * arguments.b_strides[1], arguments.b_strides[1],
                               arguments.k - first, arguments.b_strides[2], arguments.n - column);
    __syncthreads();
    for (int k = 0; k < kSimtDepth && row + y < arguments.m && column + x < arguments.n; ++k) {
      SKUD_UNROLL
      for (int i = 0; i < kEach; ++i) {
        SKUD_UNROLL
        for (int j = 0; j < kEach; ++j) {
          sums[i][j] = MultiplyAdd(a_tile[k * (kSide + 1) + y + 16 * i],
                                   b_tile[k * (kSide + 1) + x + 16 * j], sums[i][j]);
        }
      }
    }
    __syncthreads();
    if (first % kChainTerms == kChainTerms - kSimtDepth) BankAll(totals, sums);
  }
  SKUD_UNROLL
  for (int i = 0; i < kEach; ++i) {
    SKUD_UNROLL
    for (int j = 0; j < kEach; ++j)
      arguments.Store(at[0], row + y + 16 * i, column + x + 16 * j, totals[i][j] + sums[i][j]);
  }
}

// For very small M, where the time goes on reading B. A and B run along K in aligned vectors. A
// warp computes kRows x kColumns outputs, with kDepth vectors of each column in flight a thread.
template <int kRows, int kColumns, int kDepth, int kThreads, typename T, typename Index,
          typename Then>
SKUD_INLINE void SkinnyGemm(const GemmArguments<T, Index, Then>& arguments) {
  constexpr int kLanes = 16 / sizeof(T);
  using Vector = Vec<T, kLanes>;
  const auto at = Unravel<3>(static_cast<Index>(blockIdx.x), arguments.blocks);
  const Index row = at[1] * kRows;
  const Index column =
      (at[2] * (kThreads / kWarp) + static_cast<Index>(threadIdx.x / kWarp)) * kColumns;
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  const T* const a = arguments.a + at[0] * arguments.a_strides[0];
  const T* const b = arguments.b + at[0] * arguments.b_strides[0];

  Array<Array<Math<T>, kColumns>, kRows> totals{};
  Array<Array<Math<T>, kColumns>, kRows> sums{};
  U32 terms = 0;
  SKUD_NO_UNROLL
  for (Index first = lane * kLanes; first < arguments.k; first += kDepth * kWarp * kLanes) {
    const auto k_of = [&](int d) { return first + d * kWarp * kLanes; };
    Array<Array<Vector, kColumns>, kDepth> weights;
    SKUD_UNROLL
    for (int d = 0; d < kDepth; ++d) {
      SKUD_UNROLL
      for (int j = 0; j < kColumns; ++j) {
        weights[d][j] = Vector::Load(b + Min(column + j, arguments.n - 1) * arguments.b_strides[2] +
                                     Min(k_of(d), arguments.k - kLanes));
      }
    }
    SKUD_UNROLL
    for (int d = 0; d < kDepth; ++d) {
      SKUD_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const Vector inputs =
            Vector::Load(a + Min(row + i, arguments.m - 1) * arguments.a_strides[1] +
                         Min(k_of(d), arguments.k - kLanes));
        SKUD_UNROLL
        for (int j = 0; j < kColumns; ++j) {
          Math<T> sum = sums[i][j];
          SKUD_UNROLL
          for (int e = 0; e < kLanes; ++e)
            sum = MultiplyAdd(Widen(inputs[e]), Widen(weights[d][j][e]), sum);
          if (k_of(d) < arguments.k) sums[i][j] = sum;
        }
      }
    }
    terms += kDepth * kLanes;
    if (terms % kChainTerms == 0) BankAll(totals, sums);
  }
  SKUD_UNROLL
  for (int i = 0; i < kRows; ++i) {
    SKUD_UNROLL
    for (int j = 0; j < kColumns; ++j) {
      const Math<T> sum = JoinLanes<kWarp>(totals[i][j] + sums[i][j], Adding{});
      if (lane == 0) arguments.Store(at[0], row + i, column + j, sum);
    }
  }
}

// Finishes the sums of a library's product. A block takes a part of a row.
template <typename T, typename Index, typename Then>
SKUD_INLINE void FinishSums(const GemmArguments<T, Index, Then>& arguments, const Math<T>* sums,
                            const Array<Index, 3>& strides) {
  const auto at = Unravel<3>(static_cast<Index>(blockIdx.x), arguments.blocks);
  const Index column = at[2] * kSimtThreads + static_cast<Index>(threadIdx.x);
  if (column < arguments.n)
    arguments.Store(at[0], at[1], column, sums[at[0] * strides[0] + at[1] * strides[1] + column]);
}

}  // namespace skud::device
