#include "kernels/map/computation.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "kernels/map/families.h"
#include "kernels/map/simplify.h"

namespace skud {
namespace {

// The share of a matrix that lies on or under a diagonal, by its area.
double ShareUpTo(int64_t diagonal, int64_t rows, int64_t columns) {
  const auto triangle = [](int64_t side) {
    const auto n = static_cast<double>(std::max<int64_t>(side, 0));
    return n * (n + 1) / 2;
  };
  const double kept = triangle(diagonal + rows) - triangle(diagonal) -
                      triangle(diagonal + rows - columns) + triangle(diagonal - columns);
  return kept / static_cast<double>(rows * columns);
}

int64_t BytesRead(const Map& map) {
  if (map.reader == Reader::kUnravel) {
    return DistinctBytes(map.inputs[0], map.source_extents) / (map.nibbles ? 2 : 1);
  }
  if (map.reader == Reader::kIndexed) {
    return std::min(Product(map.extents) * map.output.element_bytes(),
                    map.inputs[0].storage_bytes) +
           DistinctBytes(map.indices, map.extents);
  }
  int64_t bytes = 0;
  for (size_t i = 0; i < map.inputs.size(); ++i) {
    Dims extents = map.extents;
    if (map.reader == Reader::kPieces) {
      extents[map.piece_dim] = map.piece_ends[i] - (i == 0 ? 0 : map.piece_ends[i - 1]);
    }
    for (size_t d = 0; d < map.axes.size(); ++d) {
      if (map.axes[d].edge != Edge::kNone) extents[d] = std::min(extents[d], map.axes[d].length);
    }
    bytes += DistinctBytes(map.inputs[i], extents);
  }
  if (map.reader != Reader::kTriangle) return bytes;
  const int64_t rows = map.extents[map.rank() - 2];
  const double share = ShareUpTo(map.band_high, rows, map.extents.back()) -
                       ShareUpTo(map.band_low - 1, rows, map.extents.back());
  return static_cast<int64_t>(static_cast<double>(bytes) * share);
}

// A piece's origin may lie far outside its tensor.
bool IsFar(const Access& access) { return std::abs(access.origin) > kMaxNarrowIndex; }

class MapComputation final : public ComputationOf<Maps> {
 public:
  using ComputationOf::ComputationOf;

  std::vector<const Family*> FamiliesOn(const DeviceInfo& device) const override {
    if (device.is_gpu()) return {&CudaChannelsFamily(), &CudaTransposeFamily(), &CudaMapFamily()};
    if (!device.has_host_kernels()) return {&MapLoopFamily()};
    return {&MapLoopFamily(), &CpuChannelsFamily(), &CpuTransposeFamily(), &CpuMapFamily()};
  }
};

}  // namespace

Lowered LowerToMaps(std::vector<Map> maps, std::optional<Element> math) {
  if (maps.empty()) return nullptr;
  Maps form{std::move(maps)};
  Computation::Summary summary{.math = math, .heeds_invariance = false};
  for (Map& map : form.maps) {
    Simplify(map);
    absl::StrAppend(&summary.structure, form.structures.empty() ? "" : ", ");
    summary.structure += ToString(form.structures.emplace_back(StructureOf(map)));
    for (const int64_t extent : RoundedUp(map.extents)) summary.key_extents.push_back(extent);
    summary.least_bytes += Product(map.extents) * map.output.element_bytes() + BytesRead(map);
    summary.work += CountOf(map.extents);
    summary.needs_wide_index |= std::ranges::any_of(map.inputs, IsFar);
  }
  return std::make_shared<MapComputation>(std::move(form), std::move(summary));
}

}  // namespace skud
