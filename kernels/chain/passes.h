#pragma once

#include <vector>

#include "kernels/chain/chain.h"

namespace skud {

// What a chain does for each element in each of its passes.
struct ChainPasses {
  struct Pass {
    // Operations, in order. It computes the first, and takes the second from an earlier pass.
    std::vector<int> computed;
    std::vector<int> recalled;
    std::vector<int> folds;
    std::vector<int> outputs;  // Tensors.
  };

  // A value that a later pass needs too is computed again, unless it `keeps` the costly ones.
  ChainPasses(const Chain& chain, bool keeps);

  std::vector<Pass> all;
  std::vector<int> kept;  // Operations.
};

}  // namespace skud
