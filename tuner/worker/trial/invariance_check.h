#pragma once

#include <optional>
#include <string>

#include "kernels/family/catalog.h"
#include "tuner/worker/trial/setup.h"

namespace skud {

// A task's last row as a problem of its own, with the kernel that would serve that by default.
struct RowAlone {
  Task task;
  Recipe recipe;
};

// Empty unless the task asks for batch_invariant, and has several rows.
absl::StatusOr<std::optional<RowAlone>> RowAloneOf(const Task& task, const Catalog& catalog);

// How the candidate that has just run differs from the row alone, if it does.
absl::StatusOr<std::string> FaultInInvariance(TrialSetup& setup, const RowAlone& alone);

}  // namespace skud
