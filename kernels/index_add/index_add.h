#pragma once

#include "kernels/map/map.h"

namespace skud {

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

}  // namespace skud
