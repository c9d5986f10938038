#pragma once

#include "kernels/lowering/map.h"

namespace skud {

// Writes `length` elements of a map's output, from `at` along the inner dim.
using RowFunction = void (*)(const Map& map, void* const* pointers, const Dims& at, int64_t length);

RowFunction RowFunctionFor(const Map& map);

}  // namespace skud
