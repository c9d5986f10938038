#include "kernels/task.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "core/status.h"
#include "kernels/lowering/lower.h"
#include "kernels/user/user_space.h"

namespace skud {
namespace {

Key KeyOf(const Task& task) {
  const Op& op = *task.call.op;
  const std::vector<std::string> terms = StatedTerms(task.call.problem.contract);
  Key key{.category = op.category,
          .op = op.number,
          .op_name = op.name,
          .element = task.call.element,
          .aux_element = task.call.aux_element,
          .layout = task.call.layout,
          .epilogue = task.call.epilogue,
          .arch = task.device.arch,
          .device_model = task.device.model,
          .contract = terms.empty() ? "default" : absl::StrJoin(terms, " "),
          .structure = task.lowered.wide_index ? "i64" : "i32"};
  for (const Structure& structure : task.structures) {
    absl::StrAppend(&key.structure, ", ", ToString(structure));
  }
  if (!task.lowered.structure.empty())
    absl::StrAppend(&key.structure, ", ", task.lowered.structure);
  key.extents = task.lowered.key_extents;
  for (const Map& map : task.lowered.maps) {
    for (const int64_t extent : RoundedUp(map.extents)) key.extents.push_back(extent);
  }
  return key;
}

}  // namespace

std::vector<Key> Task::keys() const {
  if (lowered.exact_key_extents.empty()) return {key};
  Key exact = key;
  exact.extents = lowered.exact_key_extents;
  return {exact, key};
}

bool Task::stays_in_cache() const {
  // A share of the last level, which other cores and other data also use.
  constexpr int64_t kMostBytesPerThread = 2 << 20;
  return !device.is_gpu() &&
         LeastBytes(lowered) <=
             std::min(device.cache_bytes / 4, device.processors * kMostBytesPerThread);
}

absl::StatusOr<Task> MakeTask(Problem problem, const DeviceInfo& device, bool wide_index,
                              std::shared_ptr<const UserOp> user) {
  Task task{.device = device};
  SKUD_ASSIGN_OR_RETURN(task.call, CheckProblem(std::move(problem), std::move(user)));
  task.lowered = Lower(task.call);
  task.lowered.wide_index = task.lowered.wide_index || wide_index;
  for (const Map& map : task.lowered.maps) task.structures.push_back(StructureOf(map));
  if (task.call.user != nullptr && !task.is_empty()) {
    SKUD_ASSIGN_OR_RETURN(const std::string fit, FitOf(task));
    task.lowered.structure += fit;
  }
  task.key = KeyOf(task);
  return task;
}

}  // namespace skud
