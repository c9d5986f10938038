#pragma once

#include <functional>

#include "kernels/task.h"

// Other problems that a task's kernels must also get right. Only an op's own check knows which
// extents must agree, so each function proposes smaller problems, and takes those that the check
// accepts and that lower as before. Either may return the task as it is.

namespace skud {

// A task of the same key whose extents are a little shorter, and so less round.
Task Ragged(const Task& task);

// A task of the same group with few bytes and little work, so that it is verified at once. Each
// step on the way to it must satisfy `is_alike`.
Task Miniature(
    const Task& task,
    const std::function<bool(const Task&)>& is_alike = [](const Task&) { return true; });

}  // namespace skud
