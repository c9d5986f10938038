#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "server/plan/asked_log.h"
#include "server/plan/lookup.h"

namespace skud {

// Answers queries for plans, each by a PlanLookup, and remembers and counts its answers.
// Thread-safe.
class Planner {
 public:
  // They must outlive it.
  struct Parts {
    const std::vector<DeviceInfo>& devices;
    const Catalog& catalog;
    const Definitions& definitions;
    ResilientStore& store;
    Fleet& fleet;
    Tuner& tuner;
    BinaryCache& binaries;
    AskedLog& asked;
    Clock clock;
    const SavedPlans* saved = nullptr;
  };

  struct Counts {
    std::map<PlanSource, int64_t> plans;
    int64_t misses = 0;
  };

  Planner(const Parts& parts, Mode mode);

  // By id or UUID. The first, if `name` is empty.
  absl::StatusOr<const DeviceInfo*> FindDevice(absl::string_view name) const;

  // Fails for any query that Plan would call bad, and changes nothing.
  absl::StatusOr<Task> Check(const PlanQuery& query) const;

  // The plan that an equal query got, if that is still the answer.
  std::shared_ptr<const ServedPlan> Recall(const PlanQuery& query);

  // So that each query is worked out afresh, and any binary that has gone is built again.
  void ForgetAnswers();

  absl::StatusOr<std::shared_ptr<const ServedPlan>> Plan(const PlanQuery& query,
                                                         const Deadline& deadline);

  // Plan in two halves, with no memory of either.
  absl::StatusOr<PlanLookup> Begin(const PlanQuery& query, const Deadline& deadline);
  absl::StatusOr<Answer> Finish(PlanLookup lookup, const Deadline& deadline);

  Counts counts() const;

 private:
  struct Memo {
    std::shared_ptr<const ServedPlan> served;
    ResilientStore::Stamp stamp;
    absl::Time expires;
  };

  absl::StatusOr<PlanLookup> Begin(const PlanQuery& query, Task task, const Deadline& deadline);
  absl::StatusOr<Task> TaskOf(const PlanQuery& query) const;
  absl::Status CheckHasVariant(const PlanQuery& query, const Task& task) const;
  std::shared_ptr<const ServedPlan> LikeEarlier(const PlanQuery& query, const Task& task,
                                                const std::string& keys);
  bool TakesLibrary(const CallersLibrary& cublas) const;
  void NoteMiss(const Task& task);
  void Count(const ServedPlan& served);

  const Definitions& definitions_;
  AskedLog& asked_;
  PlanBuilder builder_;
  const PlanLookup::Parts parts_;

  std::array<std::atomic<int64_t>, kNames<PlanSource>.size()> plans_{};
  std::atomic<int64_t> misses_ = 0;

  std::mutex mutex_;
  LruCache<Memo> memos_{32 << 20};  // By query, weighed in bytes.
  LruCache<Memo> by_key_{8 << 20};  // The last pin or winner that was served.
  LruCache<bool> logged_misses_{1 << 12};

  mutable std::mutex libraries_mutex_;
  mutable LruCache<bool> loadable_{64};  // Callers' libraries.
};

}  // namespace skud
