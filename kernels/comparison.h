#pragma once

#include "kernels/family.h"
#include "kernels/portable/compare.cuh"

namespace skud {

using portable::Findings;

// What a storage of `element`s is compared as: itself if it is an arithmetic float, else bytes.
Element ComparedAs(Element element);

// Compares two storages of the task's element on its device. The slots are the candidate's storage,
// the plain variant's, and a zeroed Findings. `bytes` is a multiple of 16. The tolerance is
// relative; a negative one demands equal bits.
Recipe ComparisonRecipe(const Task& task, int64_t bytes, double tolerance);

}  // namespace skud
