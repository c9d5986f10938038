#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "core/base/lru_cache.h"
#include "db/resilient_store.h"
#include "kernels/op/task.h"
#include "kernels/user/user_op.h"

namespace skud {

// The ops that users have defined on this node. Where a function takes a `sha256` that is not
// empty, its caller has defined the op itself and means that one. Thread-safe.
class Definitions {
 public:
  static constexpr size_t kMost = 256;

  using Shared = std::shared_ptr<const UserOp>;

  // Reads those of the store, which must outlive it. `target` says where headers are found.
  // A definition that is among the `saved` has the headers that it had then.
  Definitions(ResilientStore& store, HostTarget target, std::vector<OpSource> saved = {});

  // With the headers that it includes, as they are now.
  absl::StatusOr<Shared> Make(SourceFiles files) const;

  // Null if there is none.
  Shared Find(const std::string& name) const;

  // InvalidArgument, with any name that is near, if there is none. FailedPrecondition if the
  // caller's must be lent first.
  absl::StatusOr<Shared> Get(const std::string& name, const std::string& sha256 = "") const;

  // Whether TaskOf would still use that op. It is quick.
  bool Holds(const Op& op, const std::string& sha256) const;

  // Whether a decision is for a definition that this node lacks, or has in another form.
  bool LacksOpOf(const Decision& decision) const;

  std::vector<std::string> Names() const;

  // For any op. A user's comes first, so a built-in op of a later release takes no
  // one's name.
  absl::StatusOr<Task> TaskOf(Problem problem, const DeviceInfo& device,
                              const std::string& sha256 = "") const;

  // Each is in the store before it is in force. Put gives the one that it replaced, if any.
  absl::StatusOr<Shared> Put(const Shared& op);
  absl::Status Remove(const std::string& name);

  // Holds it in memory, for those who ask for its SHA-256.
  void Lend(const Shared& op);

 private:
  Shared Held(const std::string& name, const std::string& sha256) const;

  ResilientStore& store_;
  const HostTarget target_;
  const std::vector<OpSource> saved_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, Shared> ops_;
  mutable std::set<std::string> unread_;  // Stored ones whose headers have not yet been looked at.
  mutable LruCache<Shared> lent_{2 * kMost};
};

}  // namespace skud
