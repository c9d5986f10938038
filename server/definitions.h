#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "db/resilient_store.h"
#include "kernels/task.h"
#include "kernels/user/user_op.h"

namespace skud {

// The ops that users have defined on this node. Thread-safe.
class Definitions {
 public:
  static constexpr size_t kMost = 256;

  using Shared = std::shared_ptr<const UserOp>;

  // Reads those of the store, which must outlive it.
  explicit Definitions(ResilientStore& store);

  // Null if there is none.
  Shared Find(const std::string& name) const;

  // InvalidArgument, with any name that is near, if there is none.
  absl::StatusOr<Shared> Get(const std::string& name) const;

  std::vector<Shared> All() const;

  // For an op of either kind. A user's comes first, so a built-in op of a later release takes no
  // one's name.
  absl::StatusOr<Task> TaskOf(Problem problem, const DeviceInfo& device) const;

  // Each is in the store before it is in force. Put gives the one that it replaced, if any.
  absl::StatusOr<Shared> Put(const Shared& op);
  absl::Status Remove(const std::string& name);

 private:
  ResilientStore& store_;
  mutable std::mutex mutex_;
  std::map<std::string, Shared> ops_;
};

}  // namespace skud
