#include "kernels/convolution/convolution.h"

namespace skud {

std::vector<Op> ConvolutionOps() {
  return {ConvolutionOp(), PoolingOp(/*averages=*/false), PoolingOp(/*averages=*/true)};
}

}  // namespace skud
