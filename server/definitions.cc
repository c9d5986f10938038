#include "server/definitions.h"

#include "core/log.h"
#include "core/status.h"
#include "core/text.h"

namespace skud {

Definitions::Definitions(ResilientStore& store) : store_(store) {
  for (auto& [name, files] : store.Definitions().value_or(std::map<std::string, SourceFiles>())) {
    absl::StatusOr<Shared> op = UserOp::Make(std::move(files));
    if (op.ok()) {
      ops_[name] = *std::move(op);
    } else {
      LogWarning("skipped the stored definition of ", name, ": ", op.status().message());
    }
  }
}

Definitions::Shared Definitions::Find(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = ops_.find(name);
  return found != ops_.end() ? found->second : nullptr;
}

absl::StatusOr<Definitions::Shared> Definitions::Get(const std::string& name) const {
  if (Shared op = Find(name)) return op;
  std::vector<std::string> names;
  for (const Shared& op : All()) names.push_back(op->definition.name);
  return UnknownName("definition", name, names, "skuctl definitions");
}

std::vector<Definitions::Shared> Definitions::All() const {
  const std::lock_guard lock(mutex_);
  std::vector<Shared> all;
  all.reserve(ops_.size());
  for (const auto& [name, op] : ops_) all.push_back(op);
  return all;
}

absl::StatusOr<Task> Definitions::TaskOf(Problem problem, const DeviceInfo& device) const {
  Shared user = Find(problem.op);
  return MakeTask(std::move(problem), device, /*wide_index=*/false, std::move(user));
}

absl::StatusOr<Definitions::Shared> Definitions::Put(const Shared& op) {
  const std::string& name = op->definition.name;
  return store_.Exclusively([&]() -> absl::StatusOr<Shared> {
    Shared old = Find(name);
    if (old == nullptr && FindOp(OpName(name)).ok())
      return Invalid(op->definition.name_place, ": ", name,
                     " is a built-in op; choose another name");
    if (old == nullptr && All().size() == kMost)
      return absl::ResourceExhaustedError(
          absl::StrCat("there are ", kMost, " definitions already"));
    SKUD_RETURN_IF_ERROR(store_.PutDefinition(name, op->files));
    const std::lock_guard lock(mutex_);
    if (old == nullptr || old->sha256 != op->sha256) ops_[name] = op;
    return old;
  });
}

absl::Status Definitions::Remove(const std::string& name) {
  return store_.Exclusively([&]() -> absl::Status {
    SKUD_RETURN_IF_ERROR(Get(name).status());
    SKUD_RETURN_IF_ERROR(store_.PutDefinition(name, {}));
    const std::lock_guard lock(mutex_);
    ops_.erase(name);
    return absl::OkStatus();
  });
}

}  // namespace skud
