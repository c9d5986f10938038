#include "server/definitions.h"

#include "core/base/log.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "kernels/ops.h"
#include "kernels/user/includes.h"

namespace skud {

Definitions::Definitions(ResilientStore& store, HostTarget target, std::vector<OpSource> saved)
    : store_(store), target_(std::move(target)), saved_(std::move(saved)) {
  for (const OpSource& source : saved_) {
    if (const absl::StatusOr<Shared> op = UserOp::Make(source); op.ok()) ops_[(*op)->name] = *op;
  }
  for (auto& [name, files] : store.Definitions().value_or(std::map<std::string, SourceFiles>())) {
    absl::StatusOr<Shared> op = UserOp::Make({std::move(files)});
    if (op.ok()) {
      ops_[name] = *std::move(op);
      unread_.insert(name);
    } else {
      LogWarning("skipped the stored definition of ", name, ": ", op.status().message());
    }
  }
}

absl::StatusOr<Definitions::Shared> Definitions::Make(SourceFiles files) const {
  SKUD_RETURN_IF_ERROR(UserOp::Make({files}).status());
  for (const OpSource& source : saved_) {
    if (Sha256Of(source.files) == Sha256Of(files)) return UserOp::Make(source);
  }
  return UserOp::Make(WithIncludeDigests(std::move(files), target_));
}

// With the lock held.
Definitions::Shared Definitions::Held(const std::string& name, const std::string& sha256) const {
  const auto found = ops_.find(name);
  if (found != ops_.end() && (sha256.empty() || found->second->sha256 == sha256))
    return found->second;
  const Shared* const lent = lent_.Find(sha256);
  return lent != nullptr && (*lent)->name == name ? *lent : nullptr;
}

Definitions::Shared Definitions::Find(const std::string& name) const {
  std::unique_lock lock(mutex_);
  if (unread_.contains(name)) {
    const Shared stored = ops_.at(name);
    lock.unlock();
    Shared read = Make(stored->source.files).value_or(stored);
    lock.lock();
    if (unread_.erase(name) > 0) ops_[name] = std::move(read);
  }
  return Held(name, "");
}

absl::StatusOr<Definitions::Shared> Definitions::Get(const std::string& name,
                                                     const std::string& sha256) const {
  Shared op = Find(name);
  if (sha256.empty())
    return op != nullptr ? absl::StatusOr<Shared>(op)
                         : UnknownName("definition", name, Names(), "skuctl definitions");
  const std::lock_guard lock(mutex_);
  op = Held(name, sha256);
  if (op != nullptr) return op;
  return absl::FailedPreconditionError(absl::StrCat(kUnheldDefinition, " of ", Quoted(name)));
}

bool Definitions::Holds(const Op& op, const std::string& sha256) const {
  const std::lock_guard lock(mutex_);
  return op.sha256.empty() || Held(op.name, sha256).get() == &op;
}

bool Definitions::LacksOpOf(const Decision& decision) const {
  if (decision.key.category != Category::kUser) return false;
  const Shared op = Find(decision.key.op_name);
  return op == nullptr || (!decision.is_pin() && op->sha256 != decision.environment.kernels);
}

std::vector<std::string> Definitions::Names() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  names.reserve(ops_.size());
  for (const auto& [name, op] : ops_) names.push_back(name);
  return names;
}

absl::StatusOr<Task> Definitions::TaskOf(Problem problem, const DeviceInfo& device,
                                         const std::string& sha256) const {
  SKUD_ASSIGN_OR_RETURN(Shared user, sha256.empty() ? Find(problem.op) : Get(problem.op, sha256));
  if (user == nullptr) return MakeTask(std::move(problem), device);
  return MakeTask(std::move(user), std::move(problem), device);
}

absl::StatusOr<Definitions::Shared> Definitions::Put(const Shared& op) {
  const std::string& name = op->name;
  return store_.Exclusively([&]() -> absl::StatusOr<Shared> {
    Shared old = Find(name);
    if (old == nullptr && FindOp(OpName(name)).ok())
      return Invalid(op->definition.name_place, ": ", name,
                     " is a built-in op; choose another name");
    if (old == nullptr && Names().size() == kMost)
      return absl::ResourceExhaustedError(
          absl::StrCat("there are ", kMost, " definitions already"));
    SKUD_RETURN_IF_ERROR(store_.PutDefinition(name, op->source.files));
    const std::lock_guard lock(mutex_);
    if (old == nullptr || !old->HasKernelsOf(*op)) ops_[name] = op;
    return old;
  });
}

absl::Status Definitions::Remove(const std::string& name) {
  return store_.Exclusively([&]() -> absl::Status {
    SKUD_RETURN_IF_ERROR(Get(name).status());
    SKUD_RETURN_IF_ERROR(store_.PutDefinition(name, {}));
    const std::lock_guard lock(mutex_);
    ops_.erase(name);
    unread_.erase(name);
    return absl::OkStatus();
  });
}

void Definitions::Lend(const Shared& op) {
  const std::lock_guard lock(mutex_);
  if (Held(op->name, op->sha256) == nullptr) lent_.Put(op->sha256, op);
}

}  // namespace skud
