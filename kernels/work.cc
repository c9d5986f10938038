#include "kernels/work.h"

#include <algorithm>

namespace skud {
namespace {

double CountOf(const Dims& extents) {
  double count = 1;
  for (const int64_t extent : extents) count *= static_cast<double>(extent);
  return count;
}

}  // namespace

double WorkOf(const Task& task) {
  const Lowered& lowered = task.lowered;
  double work = static_cast<double>(lowered.opaque_bytes) / 4;
  for (const Map& map : lowered.maps) work += CountOf(map.extents);
  if (const auto& rows = lowered.reduction) work += CountOf(rows->outer) * CountOf(rows->inner);
  if (const auto& add = lowered.index_add) {
    Dims visited = add->extents;
    visited[add->dim] += add->terms;
    work += CountOf(visited);
  }
  if (const auto& chain = lowered.chain) {
    // A step may hold a few operations.
    const double steps = chain->passes() + static_cast<double>(chain->operations.size()) / 16;
    work +=
        CountOf(chain->outer) * static_cast<double>(std::max<int64_t>(chain->length, 1)) * steps;
  }
  if (const auto& gemm = lowered.gemm) {
    work += CountOf({gemm->batch, gemm->m, gemm->n, gemm->k}) / 16 +
            CountOf({gemm->batch, gemm->m + gemm->n, gemm->k}) +
            CountOf({gemm->batch, gemm->m, gemm->n});
  }
  return work;
}

int64_t FootprintBytes(const Task& task) {
  // Saturates well short of overflow, however many huge tensors there are.
  int64_t bytes = 0;
  for (const Tensor& tensor : task.call.tensors)
    bytes = std::min(bytes + tensor.view.storage_bytes(), int64_t{1} << 60);
  return bytes;
}

}  // namespace skud
