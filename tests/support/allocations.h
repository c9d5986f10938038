#pragma once

#include <cstdint>

namespace skud::test {

// How often this thread has called operator new, in this program or in a library of it.
int64_t AllocationsOfThisThread();

}  // namespace skud::test
