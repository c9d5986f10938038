#pragma once

#include "kernels/family/family.h"
#include "kernels/map/computation.h"

namespace skud {

// map/gG-sS-pP-oO. With o1 it goes in the order of its input, and not of its output.
const Family& CpuMapFamily();

// transpose/rR-cC-gG-sS: tiles with runs of R bytes in the output and of C in the input.
const Family& CpuTransposeFamily();

// channels/gG-sS-pP: a transpose that has a side of at most 8.
const Family& CpuChannelsFamily();

const Family& MapLoopFamily();

// map/vV-uU-tT: accesses of up to V bytes, U chunks a thread, T threads a block.
const Family& CudaMapFamily();

// transpose/rR-cC-vV-tT: a tile of R input rows of C elements.
const Family& CudaTransposeFamily();

// channels/tT.
const Family& CudaChannelsFamily();

// Adds one step of a GPU's default kernel for a map, as part of a larger recipe. It leaves the
// recipe's guarantee alone.
void AppendMap(Recipe& recipe, const Task& task, Map map);

}  // namespace skud
