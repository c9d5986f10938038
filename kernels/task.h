#pragma once

#include <vector>

#include "core/device_info.h"
#include "core/key.h"
#include "kernels/lowering/lowered.h"
#include "kernels/lowering/structure.h"
#include "kernels/ops/op.h"

namespace skud {

// A problem, checked, lowered and keyed for one device model.
struct Task {
  Call call;
  Lowered lowered;
  std::vector<Structure> structures;  // One for each map.
  DeviceInfo device;
  Key key;

  // Its key, after any that 0.1.0 gave it instead. What is stored under either holds for it.
  std::vector<Key> keys() const;

  // The tensors' slots, and then the workspace's.
  int slots() const { return static_cast<int>(call.tensors.size()) + 1; }
  int workspace_slot() const { return slots() - 1; }
  bool is_empty() const { return lowered.maps.empty() && lowered.structure.empty(); }

  // Whether it is for the CPU, and so small that its operands are in the cache when it is used.
  bool stays_in_cache() const;

  // Any GPU of its model can try it, and the one CPU also stands in for those with fewer threads.
  bool CanBeTriedOn(const DeviceInfo& other) const {
    return other.is_gpu() && other.takes_others_jobs ? device.model == other.model
                                                     : device.id == other.id;
  }
};

// With `wide_index`, the task uses 64-bit indices even if it need not, so that a small problem can
// stand in for a huge one. `user` is as for CheckProblem.
absl::StatusOr<Task> MakeTask(Problem problem, const DeviceInfo& device, bool wide_index = false,
                              std::shared_ptr<const UserOp> user = nullptr);

// Another problem of the task's op, on its device.
inline absl::StatusOr<Task> MakeTaskLike(const Task& task, Problem problem,
                                         bool wide_index = false) {
  return MakeTask(std::move(problem), task.device, wide_index, task.call.user);
}

}  // namespace skud
