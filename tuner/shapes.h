#pragma once

#include "kernels/task.h"

// Other problems that a task's kernels must also get right. Both functions search by trial, and may
// return the task as it is.

namespace skud {

// A task of the same key whose extents are a little shorter, and so less round.
Task Ragged(const Task& task);

// A task of the same group, which runs the same binaries, small enough to verify at once.
Task Miniature(const Task& task);

// The bytes of all its tensors' storages.
int64_t FootprintBytes(const Task& task);

}  // namespace skud
