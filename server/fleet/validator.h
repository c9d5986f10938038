#pragma once

#include <vector>

#include "core/plan/store.h"
#include "kernels/family/catalog.h"
#include "server/definitions.h"

namespace skud {

// Judges decisions that come from the fleet or a plan set, before they are stored. Passing is no
// licence to serve one: it must still be legal for the very problem, and be verified. Thread-safe.
class Validator {
 public:
  using Verdicts = std::vector<std::pair<Environment, Trial>>;

  // The references must outlive it.
  Validator(const std::vector<DeviceInfo>& devices, const Catalog& catalog,
            const Definitions& definitions, Store& store)
      : devices_(devices), catalog_(catalog), definitions_(definitions), store_(store) {}

  // Empty if the key is for a model that this node lacks.
  std::optional<DeviceInfo> DeviceFor(const Key& key) const;

  // True if it is for a device and an environment of this node, and then its SKU and workspace are
  // worked out afresh. False if it is for others, and so at most a hint. An error if it is
  // inconsistent, or its variant is illegal or condemned.
  absl::StatusOr<bool> Validate(Decision& decision) const;

  // Stores what other nodes have condemned for the task's group, unless that would leave the task
  // no candidate, which is InvalidArgument.
  absl::Status AdoptCondemnations(const Task& task, const Verdicts& elsewhere) const;

  // The same for a function's key, of what has ended a process.
  absl::Status AdoptCrashes(const Key& key, const Environment& environment,
                            const Verdicts& elsewhere) const;

  // Those in the store that are for this node's devices and environments, or for a function.
  absl::StatusOr<std::vector<Condemnation>> CondemnationsInForce() const;

  Environment EnvironmentOf(const Task& task) const { return catalog_.EnvironmentOf(task); }

 private:
  const std::vector<DeviceInfo>& devices_;
  const Catalog& catalog_;
  const Definitions& definitions_;
  Store& store_;
};

}  // namespace skud
