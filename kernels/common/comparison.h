#pragma once

#include "kernels/common/portable/compare.cuh"
#include "kernels/family/family.h"

namespace skud {

using portable::Findings;

// What a storage of `element`s is compared as: itself if it is an arithmetic float, else bytes.
Element ComparedAs(Element element);

// Compares two storages of an element on the task's device. The slots are the candidate's storage,
// the plain variant's, and a zeroed Findings. `bytes` is a multiple of 16.
Recipe ComparisonRecipe(const Task& task, Element stored, int64_t bytes, Tolerance tolerance);

}  // namespace skud
