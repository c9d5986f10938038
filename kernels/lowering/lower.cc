#include "kernels/lowering/lower.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "kernels/lowering/simplify.h"

namespace skud {
namespace {

// Leaves room under 2^31 for a last block to run past the end, and for a position to be twice its
// span away, as a reflection's or a piece's is on the way.
constexpr int64_t kMaxNarrowIndex = (int64_t{1} << 30) - (1 << 20);

constexpr int64_t kSectorBytes = 32;

// Both the count and the span decide: three elements may lie gigabytes apart, and billions in one
// place.
bool NeedsWideIndex(const Call& call, const Lowered& lowered) {
  const auto is_far = [](const Access& access) {
    return std::abs(access.origin) > kMaxNarrowIndex;
  };
  return std::ranges::any_of(call.tensors,
                             [](const Tensor& t) {
                               return std::max(t.view.end(), t.view.elements()) > kMaxNarrowIndex;
                             }) ||
         std::ranges::any_of(
             lowered.maps, [&](const Map& map) { return std::ranges::any_of(map.inputs, is_far); });
}

int64_t DistinctBytes(const Access& access, const Dims& extents) {
  int64_t count = 1;
  int64_t step = 0;
  for (size_t d = 0; d < extents.size(); ++d) {
    const int64_t stride = std::abs(access.strides[d]);
    if (stride == 0 || extents[d] == 1) continue;
    count *= extents[d];
    step = step == 0 ? stride : std::min(step, stride);
  }
  return count * std::clamp(step * access.element_bytes(), access.element_bytes(), kSectorBytes);
}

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

}  // namespace

Lowered Lower(const Call& call) {
  const auto has_work = [](const Tensor& t) { return t.written && t.view.elements() > 0; };
  if (std::ranges::none_of(call.tensors, has_work)) return {};
  Lowered lowered = call.op->lower(call);
  for (Map& map : lowered.maps) Simplify(map);
  lowered.wide_index = NeedsWideIndex(call, lowered);
  return lowered;
}

int64_t LeastBytes(const Lowered& lowered) {
  int64_t bytes = lowered.opaque_bytes;
  for (const Map& map : lowered.maps) {
    bytes += Product(map.extents) * map.output.element_bytes() + BytesRead(map);
  }
  if (const std::optional<Reduction>& r = lowered.reduction) {
    Dims extents = r->outer;
    extents.insert(extents.end(), r->inner.begin(), r->inner.end());
    bytes += DistinctBytes(r->input, extents) + r->output.storage_bytes;
    for (const Access& parameter : r->parameters) bytes += DistinctBytes(parameter, r->inner);
  }
  if (const std::optional<IndexAdd>& add = lowered.index_add) {
    Dims source = add->extents;
    source[add->dim] = add->terms;
    bytes += add->output.storage_bytes + DistinctBytes(add->x, add->extents) +
             DistinctBytes(add->source, source);
  }
  if (const std::optional<Chain>& chain = lowered.chain) {
    Dims extents = chain->outer;
    extents.push_back(chain->length);
    for (const Chain::Tensor& tensor : chain->tensors) {
      if (tensor.role != Chain::Tensor::Role::kCoordinate)
        bytes += DistinctBytes(tensor.access, extents);
    }
  }
  if (const std::optional<Gemm>& g = lowered.gemm) {
    bytes += g->output.storage_bytes + DistinctBytes(g->a, {g->batch, g->m, g->k}) +
             DistinctBytes(g->b, {g->batch, g->k, g->n});
  }
  return bytes;
}

Dims RoundedUp(Dims extents) {
  for (int64_t& extent : extents)
    extent = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(extent)));
  return extents;
}

}  // namespace skud
