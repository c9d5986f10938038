#pragma once

#include "kernels/family.h"
#include "kernels/portable/compare.cuh"

namespace skud {

using portable::Findings;
using portable::Tolerance;

// What a storage of `element`s is compared as: itself if it is an arithmetic float, else bytes.
Element ComparedAs(Element element);

// Compares two storages of an element on the task's device. The slots are the candidate's storage,
// the plain variant's, and a zeroed Findings. `bytes` is a multiple of 16.
Recipe ComparisonRecipe(const Task& task, Element stored, int64_t bytes, Tolerance tolerance);

}  // namespace skud
