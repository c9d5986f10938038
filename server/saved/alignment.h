#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/op/task.h"

namespace skud {

// Problems that differ only in where their operands begin within 16 bytes. Those have keys of their
// own, but a frozen node lets one's winner serve them all.

// With each operand moved to the next boundary.
Problem Aligned(Problem problem);

// With each operand as far past a boundary as that of `like`.
Problem AlignedLike(Problem problem, const Problem& like);

// The problem aligned, with all its operands one element past that, and with each alone.
std::vector<Problem> AlignmentsOf(const Problem& problem);

// Of that problem, aligned, on the task's device.
absl::StatusOr<Key> AlignedKeyOf(const std::string& problem, const Task& task);

}  // namespace skud
