#pragma once

#include <string>

#include "kernels/common/parameters.h"
#include "kernels/convolution/convolution.h"

namespace skud {

// What convolution and pooling share.

// An attribute with a number for the height and one for the width. One number stands for both.
absl::StatusOr<Dims> ReadPair(const AttributeReader& reader, const std::string& name,
                              int64_t least);

// Checks that operand 0 is images that the window fits, and gives the call its output. Each of the
// others is a pair. SlidingOf then tells of it.
absl::Status CheckSliding(Call& call, const Dims& size, const Dims& stride, const Dims& padding,
                          const Dims& dilation, int64_t output_channels);

const Sliding& SlidingOf(const Call& call);

// With the key's structure for the window, and its extents for the images.
Computation::Summary SummaryOf(const Sliding& sliding, const std::string& name);

// `out`, `x`, `x_strides`, `height`, `width` and `channels`.
void DeclareSliding(KernelParameters& kernel, const Sliding& sliding);

}  // namespace skud
