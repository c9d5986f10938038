#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "absl/time/time.h"
#include "core/plan/device_info.h"
#include "core/plan/key.h"
#include "kernels/op/computation.h"

namespace skud {

// A 32-bit index goes up to here. That leaves room under 2^31 for a last block to run past the end,
// and for a position to be twice its span away, as a reflection's or a piece's is on the way.
inline constexpr int64_t kMaxNarrowIndex = (int64_t{1} << 30) - (1 << 20);

// A problem, checked, lowered and keyed for one device model.
struct Task {
  Call call;
  std::shared_ptr<const Computation> computation;  // Never null.
  bool wide_index = false;                         // Some count or position needs 64 bits.
  DeviceInfo device;
  Key key;

  const Op& op() const { return *call.op; }
  const Computation::Precautions& precautions() const { return computation->precautions; }
  std::optional<Element> math() const { return computation->summary.math; }
  int64_t least_bytes() const { return computation->summary.least_bytes; }
  double work() const { return computation->summary.work; }

  // For a family, which is only given tasks of its own kind.
  template <typename Form>
  const Form& form() const {
    return dynamic_cast<const ComputationOf<Form>&>(*computation).form;
  }

  // Its key, after any that it once had instead. What is stored under either holds for it.
  std::vector<Key> keys() const;

  // The tensors' slots, and then the workspace's.
  int slots() const { return static_cast<int>(call.tensors.size()) + 1; }
  int workspace_slot() const { return slots() - 1; }

  // Whether it writes nothing.
  bool is_empty() const { return computation->summary.structure.empty(); }

  // The bytes of all its tensors' storages.
  int64_t footprint_bytes() const;

  // Whether it is for the CPU, and so small that its operands are in the cache when it is used.
  bool stays_in_cache() const;

  // Any GPU of its model can try it, and the one CPU also stands in for those with fewer threads.
  bool CanBeTriedOn(const DeviceInfo& other) const {
    return other.is_gpu() && other.takes_others_jobs ? device.model == other.model
                                                     : device.id == other.id;
  }
};

// One check of a variant.
struct Scenario {
  Task task;
  Values values;
  bool is_larger = false;  // Than the task that is served, so that there may be no room for it.
};

// With `wide_index`, the task uses 64-bit indices even if it need not, so that a small problem can
// stand in for a huge one.
absl::StatusOr<Task> MakeTask(std::shared_ptr<const Op> op, Problem problem,
                              const DeviceInfo& device, bool wide_index = false);

// Another problem of the task's op, on its device.
inline absl::StatusOr<Task> MakeTaskLike(const Task& task, Problem problem,
                                         bool wide_index = false) {
  return MakeTask(task.call.op, std::move(problem), task.device, wide_index);
}

// No core or SM does that much of a task's work sooner.
inline absl::Duration LeastTimeOf(double work) { return absl::Seconds(work / 1e10); }

}  // namespace skud
