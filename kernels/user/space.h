#pragma once

#include <string>

#include "core/definition/definition.h"
#include "kernels/op/task.h"

// The configurations of a user's kernel, for one task that is not empty.

namespace skud {

inline constexpr char kUserFamily[] = "user";

// The part of a task's key that its symbols decide through the restrictions, so that the same
// configurations are legal for all of the key. InvalidArgument if the op is not for the device.
absl::StatusOr<std::string> FitOf(const Task& task);

const Definition::Kernel& KernelOf(const Task& task);

// Besides the restrictions, a configuration must give a launch that the device takes.
Space UserSpace(const Task& task);

double ValueAt(const Calculation& calculation, const Task& task, const Point& point);

// For a task that has no configuration to run. InvalidArgument if a restriction is to blame.
absl::Status BlameRestrictions(const Task& task);

}  // namespace skud
