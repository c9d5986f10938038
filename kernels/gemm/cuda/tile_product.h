#pragma once

#include <functional>
#include <string>

#include "kernels/chain/then.h"
#include "kernels/common/cuda/tensor_core.h"

namespace skud {

// The variants and the steps of a product that tile_product.cuh computes.
//
// mma/mM-nN-kK-sS-wW-dD-bB: tiles of M rows and N columns, over K terms a step, with up to S blocks
// sharing K. tensor_core.h has the rest.
struct TileProduct {
  // Past this, the error of adding the chunks would grow.
  static constexpr int64_t kMostTerms = 1 << 20;

  int64_t batch = 1;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Access output;
  const Then* then = nullptr;
  bool is_x_aligned = false;
  bool are_weights_aligned = true;
  int least_step = 64;          // Of terms.
  int most_fragments = 16;      // Of sums, in a warp.
  double bytes_per_weight = 2;  // In a stage.
  int64_t workspace_bytes = 0;  // That its weights need.

  // `key` has the batch, M, N and K that the task's key stands for.
  VariantSpace SpaceOf(const Task& task, const Family& family, const Dims& key, Prior prior) const;

  // Adds the Weights' parameters, and gives their type.
  using DeclareWeights = std::function<std::string(KernelBuilder&)>;

  void AppendTo(Recipe& recipe, const Task& task, const Family& family, const Variant& variant,
                const DeclareWeights& declare) const;
};

}  // namespace skud
