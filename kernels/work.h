#pragma once

#include "absl/time/time.h"
#include "kernels/task.h"

// How much a task has to do. Its bytes do not tell: a stride of 0 makes any work of a few.

namespace skud {

// In steps, each of which visits an element or makes 16 of a GEMM's products.
double WorkOf(const Task& task);

// No core or SM does that many steps sooner.
inline absl::Duration LeastTimeOf(double work) { return absl::Seconds(work / 1e10); }

// The bytes of all its tensors' storages.
int64_t FootprintBytes(const Task& task);

}  // namespace skud
