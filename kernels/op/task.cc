#include "kernels/op/task.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "core/base/status.h"

namespace skud {
namespace {

class Nothing final : public Computation {
 public:
  Nothing() : Computation({}, {}) {}
  std::vector<const Family*> FamiliesOn(const DeviceInfo& /*device*/) const override { return {}; }
};

// Both the count and the span decide: three elements may lie gigabytes apart, and billions in one
// place.
bool IsPastNarrowIndex(const Tensor& tensor) {
  return std::max(tensor.view.end(), tensor.view.elements()) > kMaxNarrowIndex;
}

absl::StatusOr<Key> KeyOf(const Task& task) {
  const Op& op = task.op();
  Contract contract = task.call.problem.contract;
  contract.allow_winograd &= task.computation->summary.heeds_winograd;
  contract.allow_i8 &= task.computation->summary.heeds_i8;
  contract.batch_invariant &= task.computation->summary.heeds_invariance;
  const std::vector<std::string> terms = StatedTerms(contract);
  SKUD_ASSIGN_OR_RETURN(const std::string fit, task.computation->FitOn(task));
  return Key{.category = op.category,
             .op = op.number,
             .op_name = op.name,
             .element = task.call.element,
             .aux_element = task.call.aux_element,
             .layout = task.call.layout,
             .epilogue = task.call.epilogue,
             .arch = task.device.arch,
             .device_model = task.device.model,
             .contract = terms.empty() ? "default" : absl::StrJoin(terms, " "),
             .structure = absl::StrCat(task.wide_index ? "i64" : "i32", task.is_empty() ? "" : ", ",
                                       task.computation->summary.structure, fit),
             .extents = task.computation->summary.key_extents};
}

}  // namespace

std::vector<Key> Task::keys() const {
  if (computation->summary.former_key_extents.empty()) return {key};
  Key former = key;
  former.extents = computation->summary.former_key_extents;
  return {former, key};
}

int64_t Task::footprint_bytes() const {
  // Saturates well short of overflow, however many huge tensors there are.
  int64_t bytes = 0;
  for (const Tensor& tensor : call.tensors)
    bytes = std::min(bytes + tensor.view.storage_bytes(), int64_t{1} << 60);
  return bytes;
}

bool Task::stays_in_cache() const {
  // A share of the last level, which other cores and other data also use.
  constexpr int64_t kMostBytesPerThread = 2 << 20;
  return !device.is_gpu() &&
         least_bytes() <= std::min(device.cache_bytes / 4, device.processors * kMostBytesPerThread);
}

absl::StatusOr<Task> MakeTask(std::shared_ptr<const Op> op, Problem problem,
                              const DeviceInfo& device, bool wide_index) {
  Task task{.wide_index = wide_index, .device = device};
  SKUD_ASSIGN_OR_RETURN(task.call, CheckProblem(std::move(op), std::move(problem)));
  const auto has_work = [](const Tensor& t) { return t.written && t.view.elements() > 0; };
  if (std::ranges::any_of(task.call.tensors, has_work)) {
    task.computation = task.op().lower(task.call);
    task.wide_index |= std::ranges::any_of(task.call.tensors, IsPastNarrowIndex);
  }
  if (task.computation == nullptr) task.computation = std::make_shared<Nothing>();
  task.wide_index |= task.computation->summary.needs_wide_index;
  SKUD_ASSIGN_OR_RETURN(task.key, KeyOf(task));
  return task;
}

}  // namespace skud
