#pragma once

#include <string>

#include "kernels/common/cuda/kernel_builder.h"
#include "kernels/fold/fold.h"

// The host's side of fold_arguments.cuh, which the reduce and columns families share.

namespace skud {

// How rows are cut into chunks, batches and parts; see row.cuh.
struct Division {
  // A batch is `batch` chunks of `chunk_lanes` elements. A row has at most `splits` parts.
  Division(const Reduction& reduction, int chunk_lanes, int64_t batch, int splits)
      : Division(reduction.outer, reduction.inner, reduction.even, chunk_lanes, batch, splits) {}
  Division(const Dims& outer, Dims extents, bool is_even, int chunk_lanes, int64_t batch,
           int splits);

  int lanes;
  bool even;
  int64_t rows;
  Dims inner;  // With the last extent in chunks.
  int64_t chunks;
  int64_t part_chunks;
  int64_t parts;
  int64_t batches;  // Of a part.
};

// No fewer than the fold's State has; the kernels assert it.
int StateBytes(const Task& task, const Reduction& reduction);

std::string FoldSource(const Reduction& reduction);

// Declares the parameters of one launch, and returns the expression that gathers them.
std::string ArgumentsSource(KernelBuilder& kernel, const Task& task, const Reduction& reduction,
                            const Division& division, int64_t teams);

// Adds the launch that finishes a reduction whose parts, at most `splits` a row, left their states
// abreast.
void AppendJoinAbreast(Recipe& recipe, const Task& task, const Reduction& reduction,
                       const Variant& variant, const Division& division, int splits);

}  // namespace skud
