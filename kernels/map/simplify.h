#pragma once

#include "kernels/map/map.h"

namespace skud {

// Drops dims of one element, and joins neighbours that every access walks as one. One dim is always
// left. The order in which the map visits its elements does not change.
void MergeDims(Map& map);

// Brings a freshly lowered map to the form that kernels take: the simplest reader that will do, the
// output's strides positive and descending, dims merged, and a short contiguous inner dim of a copy
// folded into a wider word. It also moves each piece's origin to the map's coordinates.
void Simplify(Map& map);

}  // namespace skud
