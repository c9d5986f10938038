#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/plan/store.h"
#include "kernels/family/catalog.h"

namespace skud {

// The variants that are condemned for one task. Everything that asks whether one is, asks this.
class CondemnedVariants {
 public:
  // If they would leave the task no candidate, those that only hung get another chance.
  static absl::StatusOr<CondemnedVariants> For(const Task& task, const Catalog& catalog,
                                               Store& store);

  // Null if it is not condemned.
  const Trial* Against(const std::string& variant) const;

  // FailedPrecondition, with the cause and the way out, if it is.
  absl::Status Check(const std::string& variant) const;

  // To this object alone. False if its variant is condemned already.
  bool Add(const Trial& trial);

  absl::StatusOr<bool> LeaveNoCandidate(const Task& task, const Catalog& catalog) const;

 private:
  std::vector<Trial> trials_;
};

// FailedPrecondition, for a trial that is not kTimed.
absl::Status RejectionOf(const Trial& trial);

// Logs a trial that is not kTimed, and stores it if it condemns its variant.
absl::Status Reject(const Task& task, const Trial& trial, const Catalog& catalog, Store& store);

Condemnation CondemnationOf(const Task& task, Trial trial, const Catalog& catalog);

// The stored decision for the task's keys and environment, unless its winner is not legal for this
// very task, or has since been condemned.
absl::StatusOr<std::optional<Decision>> FindUsable(const Task& task, const Catalog& catalog,
                                                   Store& store);

}  // namespace skud
