#pragma once

#include <optional>
#include <vector>

#include "kernels/map/map.h"
#include "kernels/map/structure.h"
#include "kernels/op/computation.h"

namespace skud {

// A call as maps, which write disjoint elements.
struct Maps {
  std::vector<Map> maps;
  std::vector<Structure> structures;  // One for each.
};

// Simplifies them. Null if there are none. They have no `math` if they only move bits.
Lowered LowerToMaps(std::vector<Map> maps, std::optional<Element> math = {});

}  // namespace skud
