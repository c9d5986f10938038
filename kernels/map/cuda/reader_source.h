#pragma once

#include <string>

#include "kernels/common/cuda/kernel_builder.h"
#include "kernels/map/structure.h"

namespace skud {

// Declares the parameters of a map's reader, and returns the expression that constructs it from
// them. The readers are in map_readers.cuh.
std::string ReaderSource(KernelBuilder& kernel, const Map& map, const Structure& structure);

}  // namespace skud
