#include "kernels/map/ops.h"

namespace skud {

std::vector<Op> MapOps() {
  std::vector<Op> all;
  for (const auto group : {LayoutOps, ElementwiseOps, TernaryOps, IndexingOps}) {
    for (Op& op : group()) all.push_back(std::move(op));
  }
  return all;
}

}  // namespace skud
