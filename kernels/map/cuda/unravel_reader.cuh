#pragma once

#include "kernels/common/portable/edge.cuh"
#include "kernels/map/cuda/reader.cuh"

namespace skud::device {

// Reads an input in its own row-major order, from element `rotation` on and round again. With
// kNibbles its elements are half bytes, and each output byte packs two.
template <typename T, typename Index, int kRank, bool kNibbles>
struct UnravelReader {
  struct Row {};
  static constexpr bool kFetches = false;

  const T* data;
  const Array<Index, kRank>& strides;
  const Array<Divisor<Index>, kRank>& extents;
  Index count;
  Index rotation;
  Index first_nibble;

  SKUD_INLINE Row RowAt(const auto& /*at*/) const { return {}; }

  SKUD_INLINE Index Position(Index index) const {
    return Dot<kRank>(Unravel<kRank>(index, extents), strides);
  }

  SKUD_INLINE int Nibble(Index index) const {
    if (index >= count) return 0;
    const Index position = first_nibble + Position(index);
    return data[position >> 1] >> (position & 1) * 4 & 15;
  }

  SKUD_INLINE T At(Row /*row*/, Index column) const {
    if constexpr (kNibbles) {
      return static_cast<T>(Nibble(2 * column) | Nibble(2 * column + 1) << 4);
    } else {
      return data[Position(Resolve(Edge::kWrap, column + rotation, count).at)];
    }
  }
};

}  // namespace skud::device
