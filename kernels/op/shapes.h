#pragma once

#include <functional>

#include "kernels/op/task.h"

// Other problems that a task's kernels must also get right. Only an op's own check knows which
// extents must agree, so each function proposes smaller problems, and takes those that the check
// accepts and that lower as before. Each may return the task as it is.

namespace skud {

// A task of the same key whose extents are a little shorter, and so less round.
Task Ragged(const Task& task);

// Problems with shorter extents and amounts. Equal extents change together, and with
// `one_dim_at_a_time` also apart.
std::vector<Problem> SmallerThan(const Problem& problem, bool one_dim_at_a_time);

// The first of the proposals that is a valid problem, differs from the task's, and is alike.
std::optional<Task> FirstAlike(const Task& task, std::vector<Problem> proposals,
                               const TaskTest& is_alike);

struct Size {
  int64_t bytes;
  double work;
};

// A task of the same group that is within that size, if there is a way to one on which each step
// satisfies `is_alike`.
Task Shrunk(const Task& task, Size most, const TaskTest& is_alike);

// The same, with so few bytes and so little work that it is verified at once.
Task Miniature(const Task& task, const TaskTest& is_alike = [](const Task&) { return true; });

// The same view of a smaller storage.
Operand WithShape(const Operand& operand, const Dims& shape);

// The view with only the last `count` elements of a dim, if it has that dim and more of them.
Operand LastAlong(Operand operand, int dim, int64_t count = 1);

// The operands from `first` on, with only their last elements along each dim but `kept`, which is
// counted from their last. Empty if the problem's expressions can tell one place from another.
std::optional<Problem> LastRowOf(Problem problem, int first, int kept);

}  // namespace skud
