#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace skud::test {

// A valid problem of a few thousand elements at most, the same for the same seed. Consecutive seeds
// go through the ops. Views may be permuted, sliced, reversed, broadcast and offset, and extents
// cluster round the widths of vectors.
std::string RandomProblem(uint64_t seed);

// Every op, with 65,536 on each axis in turn: one more than a grid's y or z can be.
std::vector<std::string> LongAxisProblems();

}  // namespace skud::test
