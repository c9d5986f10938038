#include "kernels/task.h"

#include <bit>

#include "absl/strings/str_join.h"
#include "core/status.h"
#include "kernels/lowering/lower.h"

namespace skud {
namespace {

Key KeyOf(const Task& task) {
  const Op& op = *task.call.op;
  const std::vector<std::string> terms = StatedTerms(task.call.problem.contract);
  Key key{.category = op.category,
          .op = op.number,
          .op_name = op.name,
          .element = task.call.element,
          .arch = task.device.arch,
          .device_model = task.device.model,
          .contract = terms.empty() ? "default" : absl::StrJoin(terms, " "),
          .structure = task.lowered.wide_index ? "i64" : "i32"};
  for (const Structure& structure : task.structures) {
    absl::StrAppend(&key.structure, ", ", ToString(structure));
  }
  for (const Map& map : task.lowered.maps) {
    for (const int64_t extent : map.extents) {
      key.extents.push_back(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(extent))));
    }
  }
  return key;
}

}  // namespace

absl::StatusOr<Task> MakeTask(Problem problem, const DeviceInfo& device, bool wide_index) {
  Task task{.device = device};
  SKUD_ASSIGN_OR_RETURN(task.call, CheckProblem(std::move(problem)));
  task.lowered = Lower(task.call);
  task.lowered.wide_index = task.lowered.wide_index || wide_index;
  for (const Map& map : task.lowered.maps) task.structures.push_back(StructureOf(map));
  task.key = KeyOf(task);
  return task;
}

}  // namespace skud
