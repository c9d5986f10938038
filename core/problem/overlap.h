#pragma once

#include <cstdint>

#include "core/problem/operand.h"

// Exact questions about which positions a strided view covers. In general they are as hard as
// subset sum, so each gives up after a bounded search and answers "yes", the cautious answer. Views
// made by slicing and permuting are settled in one step a dimension.

namespace skud {

// Whether two coordinates may name one position.
bool MayOverlapItself(const Operand& view);

// Whether some coordinate may name `position`.
bool MayCover(const Operand& view, int64_t position);

}  // namespace skud
