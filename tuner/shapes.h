#pragma once

#include <functional>

#include "kernels/task.h"

// Other problems that a task's kernels must also get right. Only an op's own check knows which
// extents must agree, so each function proposes smaller problems, and takes those that the check
// accepts and that lower as before. Either may return the task as it is.

namespace skud {

// A task of the same key whose extents are a little shorter, and so less round.
Task Ragged(const Task& task);

// For a user's op: the task at its key's low end, with symbols that are odd and unlike each other
// where the key lets them be.
Task LowKin(const Task& task);

// Other tasks of the key: that one, such a one near the task, and those with the largest and the
// smallest symbols. The smallest come first.
std::vector<Task> KinAcrossTheKey(const Task& task);

struct Size {
  int64_t bytes;
  double work;
};

// A task of the same group that is within that size, if there is a way to one on which each step
// satisfies `is_alike`.
Task Shrunk(const Task& task, Size most, const std::function<bool(const Task&)>& is_alike);

// The same, with so few bytes and so little work that it is verified at once.
Task Miniature(
    const Task& task,
    const std::function<bool(const Task&)>& is_alike = [](const Task&) { return true; });

}  // namespace skud
