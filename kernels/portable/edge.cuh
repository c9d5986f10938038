#pragma once

#include "kernels/portable/base.cuh"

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

// `at` must be less than one `length` outside the dim, unless the edge is constant or replicated.
template <typename Index>
SKUD_INLINE Source<Index> Resolve(Edge edge, Index at, Index length) {
  const bool before = at < 0;
  const bool after = at >= length;
  if (edge == Edge::kNone) return {at, kLongRun, true};
  if (edge == Edge::kWrap) {
    const Index wrapped = before ? at + length : (after ? at - length : at);
    return {wrapped, length - wrapped, true};
  }
  if (!before && !after) return {at, length - at, true};
  if (edge == Edge::kConstant) return {0, before ? -at : kLongRun, false};
  if (edge == Edge::kReplicate) return {before ? 0 : length - 1, 1, true};
  return {before ? -at : 2 * (length - 1) - at, 1, true};
}

// Which columns of a row lie between two diagonals, inclusive.
template <typename Index>
SKUD_INLINE Source<Index> ResolveBand(Index row, Index column, Index low, Index high) {
  const Index diagonal = column - row;
  if (diagonal < low) return {0, low - diagonal, false};
  if (diagonal > high) return {0, kLongRun, false};
  return {column, high - diagonal + 1, true};
}

}  // namespace skud::portable
