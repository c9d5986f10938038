#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/op/op.h"

namespace skud::test {

// A valid problem of a few thousand elements at most, the same for the same op and seed. Views may
// be permuted, sliced, reversed, broadcast and offset, and extents cluster round the widths of
// vectors.
std::string RandomProblem(const Op& op, uint64_t seed);

// Consecutive seeds go through the ops, so a new op changes what a seed gives.
std::string RandomProblem(uint64_t seed);

// Chains that reach each way of running one: rows that are held, long, few, ragged, strided, side
// by side or empty, and the most operands, outputs, folds and operations.
std::vector<std::string> AwkwardChains();

// Every op, with 65,536 on each axis in turn: one more than a grid's y or z can be.
std::vector<std::string> LongAxisProblems();

}  // namespace skud::test
