#pragma once

#include <random>
#include <string>
#include <vector>

#include "skud/element.h"

namespace skud::test {

// The attributes in, let and out of a chain over operands of these elements. Its types agree.
std::string RandomChain(const std::vector<Element>& operands, int rank, std::mt19937_64& random);

}  // namespace skud::test
