#pragma once

#include <string>
#include <vector>

#include "kernels/common/cpu/host_builder.h"

// What the families that walk a map in runs share; see map.simd.h.

namespace skud {

// How a step along a run is compiled in.
std::string SpellStep(std::optional<int> step);

// The bytes from each read of an input to what is read about `distance` bytes later. It is the
// nest's tensor number `tensor`.
int64_t BytesAhead(const std::vector<Loop>& loops, int tensor, int64_t element_bytes,
                   int64_t distance);

// Adds the nest and the rest that ForEachRunOfTasks reads, and the kernel to the recipe. Each step
// of the nest moves `step_bytes`.
void AppendRuns(Recipe& recipe, HostBuilder& kernel, const Variant& variant,
                const std::vector<Loop>& loops, int64_t step_bytes,
                const std::vector<std::string>& headers, const std::string& body);

}  // namespace skud
