#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernels/lowering/chain.h"
#include "kernels/lowering/map.h"
#include "skud/sku.h"

namespace skud {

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

// out = x, plus each source[..., j, ...] at place indices[j] along `dim`.
struct IndexAdd {
  Dims extents;
  int dim = 0;
  int64_t terms = 0;
  Access output;
  Access x;
  Access source;
  Access indices;  // With one stride.

  // out = x, from which a variant that adds in place starts. It is not simplified.
  Map copy() const {
    return {.extents = extents, .output = output, .inputs = {x}, .scalar_element = x.element};
  }
};

// Strides are of the batch, the rows and the columns. The output's columns are contiguous.
struct Gemm {
  int64_t batch = 1;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Access a;
  Access b;
  Access output;
  std::optional<Access> bias;  // With one stride.
  Epilogue epilogue = Epilogue::kIdentity;
};

// A call as maps, which write disjoint elements, or else as one of the other kinds. A call that
// writes nothing has none of them.
struct Lowered {
  std::vector<Map> maps;
  std::optional<Reduction> reduction;
  std::optional<IndexAdd> index_add;
  std::optional<Gemm> gemm;
  std::optional<Chain> chain;
  int64_t opaque_bytes = 0;  // Of a user's op nothing is known but the size of its tensors.

  std::optional<Element> math;  // What is computed in; none for pure data movement.
  bool wide_index = false;      // Some count or position needs 64 bits.

  // For the kinds that are not maps: their parts of the key.
  std::string structure;
  Dims key_extents;
  Dims exact_key_extents;  // If 0.1.0 keyed it by others, those.
};

}  // namespace skud
