#pragma once

#include <vector>

#include "kernels/common/access.h"

namespace skud {

// clang-format off
// What a row is folded into. Each is the struct <name>Fold in folds.cuh.
// X(name, the elements that it computes on)
#define SKUD_FOLDS(X)                                                                         \
  X(Sum, Numbers) X(Mean, Floats) X(Max, Numbers) X(Min, Numbers) X(Logsumexp, Floats)        \
  X(Argmax, Numbers) X(Argmin, Numbers) X(Softmax, Floats) X(LogSoftmax, Floats)              \
  X(RmsNorm, Floats) X(LayerNorm, Floats) X(Cumsum, Numbers)
// clang-format on

#define SKUD_ENUMERATOR(name, ...) k##name,
enum class Fold : uint8_t { SKUD_FOLDS(SKUD_ENUMERATOR) };
#undef SKUD_ENUMERATOR

#define SKUD_SPELLING(name, ...) #name,
inline const char* Name(Fold fold) {
  static constexpr const char* kNames[] = {SKUD_FOLDS(SKUD_SPELLING)};
  return kNames[static_cast<int>(fold)];
}
#undef SKUD_SPELLING

// Rows that are each folded, and then reduced to one element, rewritten or scanned. The input's and
// the output's strides are of the outer dims and then of the inner.
struct Reduction {
  Fold fold = Fold::kSum;
  Dims outer;  // Which row.
  Dims inner;  // Where in it. Only a reduction proper has more than one.
  Access input;
  Access output;
  std::vector<Access> parameters;  // A norm's weight and bias, with one stride each.
  double eps = 0;
  bool rewrites = false;  // The output has the input's shape.

  // What is compiled in, besides the fold and the ranks.
  int lanes = 1;         // In a vector along a row, or 1 if rows are not contiguous.
  bool even = false;     // Every run of a row is whole aligned vectors, in every tensor.
  int column_lanes = 0;  // If the rows lie side by side in whole aligned vectors, how many in one.
  int length_class = 0;  // Under bit_stable, which fixes the order: 1, 2 or 3 by the rows' length.
};

// The dims to fold are the call's Attributes::dims.
Lowered LowerFold(Fold fold, const Call& call);

}  // namespace skud
