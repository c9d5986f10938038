#pragma once

#include <string>
#include <vector>

#include "kernels/op/task.h"

// The shapes and the inputs that a user's kernel is checked on.

namespace skud {

// The task at its key's low end, with symbols that are odd and unlike each other where the key lets
// them be.
Task LowSibling(const Task& task);

// Other tasks of the key: that one, such a one near the task, and those with the largest and the
// smallest symbols. The smallest come first.
std::vector<Task> SiblingsAcrossTheKey(const Task& task);

// Values that are spread evenly over the operand's range. Singular ones are dense at first and then
// sparse, so that some long rows have none.
std::string PatternInRange(const Call& call, int slot, Values values);

}  // namespace skud
