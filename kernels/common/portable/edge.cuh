#pragma once

#include "kernels/common/portable/base.cuh"

namespace skud::portable {

// What a coordinate outside its dim reads.
enum class Edge : U8 { kNone, kConstant, kReflect, kReplicate, kWrap };

// Where a coordinate reads from.
template <typename Index>
struct Source {
  Index at;
  Index run;  // This many coordinates, from this one on, read consecutive elements or none at all.
  bool live;  // False if it reads nothing.
};

// Longer than any vector.
constexpr int kLongRun = 1 << 20;

// Whether 0 <= at < length, in one comparison.
template <typename Index>
SKUD_INLINE bool IsWithin(Index at, Index length) {
  using Unsigned = Choose<sizeof(Index) == 4, U32, U64>;
  return static_cast<Unsigned>(at) < static_cast<Unsigned>(length);
}

// `at` must be less than one `length` outside the dim, unless the edge is constant or replicated.
// In a kernel `edge` is a constant, and the rest compiles to selects, so no warp diverges here.
template <typename Index>
SKUD_INLINE Source<Index> Resolve(Edge edge, Index at, Index length) {
  const bool within = IsWithin(at, length);
  const Index rest = length - at;
  const Index magnitude = Max(at, -at);
  if (edge == Edge::kNone) return {at, kLongRun, true};
  if (edge == Edge::kConstant)
    return {within ? at : 0, at < 0 ? magnitude : (within ? rest : kLongRun), within};
  if (edge == Edge::kWrap) {
    const Index wrapped = at + (at < 0 ? length : 0) - (at >= length ? length : 0);
    return {wrapped, length - wrapped, true};
  }
  const Index held = Min(Max<Index>(at, 0), length - 1);
  const Index mirrored = Min(magnitude, 2 * (length - 1) - magnitude);
  return {edge == Edge::kReplicate ? held : mirrored, within ? rest : 1, true};
}

// Which columns of a row lie between two diagonals, inclusive. `at` is the column.
template <typename Index>
SKUD_INLINE Source<Index> ResolveBand(Index row, Index column, Index low, Index high) {
  const Source<Index> source = Resolve(Edge::kConstant, column - row - low, high - low + 1);
  return {column, source.run, source.live};
}

}  // namespace skud::portable
