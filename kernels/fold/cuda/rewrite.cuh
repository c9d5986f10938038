#pragma once

#include "kernels/fold/cuda/folding.cuh"

namespace skud::device {

// The second half of a softmax or a norm: it writes each element from what its row came to.
template <Rewriting Fold, bool kEven, typename T, typename Index>
struct Rewriter {
  using Tensor = Alongside<T, Index, kEven>;

  template <int kLanes>
  struct Parameters {
    Vec<T, kLanes> weight;
    Vec<T, kLanes> bias;
  };

  Tensor out;
  Tensor weight;
  Tensor bias;

  template <int kLanes>
  SKUD_INLINE Parameters<kLanes> ReadOne(const Place<Index>& place) const {
    Parameters<kLanes> parameters{};
    if constexpr (Fold::kParameters > 0) parameters.weight = weight.template Read<kLanes>(place);
    if constexpr (Fold::kParameters > 1) parameters.bias = bias.template Read<kLanes>(place);
    return parameters;
  }

  template <int kLanes, int kDepth>
  SKUD_INLINE auto Read(const Batch<T, kLanes, kDepth, Index>& batch) const {
    Array<Parameters<kLanes>, kDepth> parameters;
    SKUD_UNROLL
    for (int k = 0; k < kDepth; ++k) parameters[k] = ReadOne<kLanes>(batch.places[k]);
    return parameters;
  }

  // `parameters_of(k)` gives the batch's k-th chunk of each.
  template <int kLanes, int kDepth>
  SKUD_INLINE void Write(const auto& row, const Batch<T, kLanes, kDepth, Index>& batch,
                         auto parameters_of) const {
    out.Write(batch.places, [&](int k) {
      const Parameters<kLanes> parameters = parameters_of(k);
      return Vec<T, kLanes>::Generate([&](int j) {
        return Fold::Apply(row, batch.chunks[k][j], parameters.weight[j], parameters.bias[j]);
      });
    });
  }

  // It reads the parameters a chunk at a time, which takes fewer registers.
  template <int kLanes, int kDepth>
  SKUD_INLINE void Write(const auto& row, const Batch<T, kLanes, kDepth, Index>& batch) const {
    Write(row, batch, [&](int k) { return ReadOne<kLanes>(batch.places[k]); });
  }
};

}  // namespace skud::device
