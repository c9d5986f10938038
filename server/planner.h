#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "server/asked_log.h"
#include "server/fleet.h"
#include "server/serving.h"

namespace skud {

struct PlanQuery {
  std::string problem;
  std::string device;
  std::string variant;
  OnMiss on_miss = OnMiss::kDefault;
  bool force = false;
  std::string library;  // The version of the library that will run the plan, if the caller says.
  int threads = 0;      // That will run a plan for the CPU. 0 for the daemon's own count.
};

// Decides what serves a problem: a pin, a decision of the node's or the fleet's, a tuning that it
// waits for, or a default. It remembers its answers. Thread-safe.
class Planner {
 public:
  // They must outlive it.
  struct Parts {
    const std::vector<DeviceInfo>& devices;
    const Catalog& catalog;
    ResilientStore& store;
    Fleet& fleet;
    Tuner& tuner;
    BinaryCache& binaries;
    AskedLog& asked;
  };

  // A query that has been checked and looked up, and whose tuning is queued if it waits for one.
  struct Ticket {
    Task task;
    std::vector<Key> keys;  // The task's, and then the others whose pins hold for it.
    std::optional<Variant> named;
    std::string library;
    OnMiss on_miss = OnMiss::kDefault;
    std::optional<Decision> pin;
    std::optional<Decision> decision;
    std::shared_future<absl::StatusOr<Decision>> tuning;  // Valid while there is one to wait for.
    // Of a tuning that no one waits for. It is queued last, so that it does not hold the default
    // up.
    std::optional<Urgency> deferred;
    bool has_missed = false;
    bool has_waited = false;
  };

  struct Counts {
    std::map<PlanSource, int64_t> plans;
    int64_t misses = 0;
  };

  // A frozen one never tunes, and fails on every miss. It also serves the decisions of other
  // environments, once it has verified them.
  Planner(const Parts& parts, bool frozen)
      : parts_(parts),
        frozen_(frozen),
        serving_(parts.catalog, parts.store, parts.tuner, parts.binaries) {}

  // By id or UUID. The first, if `name` is empty.
  absl::StatusOr<const DeviceInfo*> FindDevice(absl::string_view name) const;

  // Fails for any query that Plan would call bad, and changes nothing.
  absl::StatusOr<Task> Check(const PlanQuery& query) const;

  // The plan that an equal query got, if that is still the answer.
  std::shared_ptr<const ServedPlan> Recall(const PlanQuery& query);

  // So that each query is worked out afresh, and any binary that has gone is built again.
  void ForgetAnswers();

  absl::StatusOr<std::shared_ptr<const ServedPlan>> Plan(const PlanQuery& query,
                                                         const Patience& patience);

  // Plan in two halves, so that many tunings can be queued before the first is waited for. Finish
  // leaves the decision or pin that it served, if any, as the ticket's `decision`.
  absl::StatusOr<Ticket> Begin(const PlanQuery& query, const Patience& patience);
  absl::StatusOr<ServedPlan> Finish(Ticket& ticket, const Patience& patience);

  Counts counts() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Memo {
    std::shared_ptr<const ServedPlan> served;
    uint64_t generation;
    Clock::time_point expires;
  };

  std::vector<Key> KindredKeys(const Key& key) const;
  absl::Status LookUp(Ticket& ticket) const;
  absl::Status LookUpFrozen(Ticket& ticket) const;
  absl::Status Miss(Ticket& ticket, bool force);
  absl::StatusOr<std::string> AwaitTuning(Ticket& ticket, const Patience& patience) const;
  absl::StatusOr<ServedPlan> Choose(Ticket& ticket, const Patience& patience);
  void Count(const ServedPlan& served);

  const Parts parts_;
  const bool frozen_;
  Serving serving_;

  std::array<std::atomic<int64_t>, kNames<PlanSource>.size()> plans_{};
  std::atomic<int64_t> misses_ = 0;

  std::mutex mutex_;
  LruCache<Memo> memos_{32 << 20};  // By query, weighed in bytes.
};

}  // namespace skud
