#pragma once

#include <vector>

#include "kernels/chain/then.h"
#include "kernels/common/access.h"
#include "kernels/common/window.h"
#include "kernels/family/family.h"

namespace skud {

// Images, and a window that slides over them. Tensors have the dims N, H, W and C.
struct Sliding {
  int64_t images = 0;
  Window height;
  Window width;
  int64_t channels = 0;  // Of the input.
  Access x;
  Access output;  // Row-major.

  int64_t pixels() const { return images * height.output * width.output; }  // Of the output.
  // Whether vectors can be loaded along the channels.
  bool is_channels_last() const { return x.strides[3] == 1 || channels == 1; }
};

struct Convolution : Sliding {
  int64_t groups = 1;
  int64_t filters = 0;  // Of all the groups.
  Access w;
  Then then;

  int64_t terms() const { return height.size * width.size * (channels / groups); }
  bool is_depthwise() const { return groups > 1 && groups == channels && filters == channels; }
  // Whether it is a sum of nothing but padding, which only the plain kernel takes.
  bool reads_nothing() const { return channels == 0 || height.input == 0 || width.input == 0; }
  bool suits_winograd() const;
};

struct Pooling : Sliding {
  bool averages = false;
};

// patches/...: as panel_product.h has it. With a2 a first step makes a padded copy of x.
const Family& CpuPatchesFamily();
// depthwise/pP-gG: P neighbouring pixels at a time.
const Family& CpuDepthwiseFamily();
// winograd/fF-tT-gG: F(F x F, 3 x 3), over blocks of at most T tiles.
const Family& CpuWinogradFamily();
// pool/gG
const Family& CpuPoolFamily();

Op ConvolutionOp();
Op PoolingOp(bool averages);

}  // namespace skud
