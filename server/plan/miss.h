#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/plan/store.h"
#include "kernels/op/task.h"

namespace skud {

// What a frozen node has that is like a key that it lacks.

// A decision of the task's op, with how its key differs from the task's. Neither the count of
// threads nor the operands' alignment is a difference.
struct Relative {
  Decision decision;
  std::vector<std::string> differences;  // The gravest first.
};

// The nearest first.
absl::StatusOr<std::vector<Relative>> RelativesOf(const Task& task, Store& store);

// For a task that none of those can serve. It follows "the daemon ".
absl::StatusOr<std::string> CauseOfMiss(const Task& task, Store& store);

}  // namespace skud
