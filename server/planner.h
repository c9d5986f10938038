#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/lru_cache.h"
#include "db/resilient_store.h"
#include "tuner/tuner.h"

namespace skud {

// A plan with all that running it takes. Immutable.
struct ServedPlan {
  LaunchPlan plan;
  Program program;
  Binaries binaries;
};

struct PlanQuery {
  std::string problem;
  std::string device;
  std::string variant;
  OnMiss on_miss = OnMiss::kDefault;
  bool force = false;
  std::string library;  // The cuBLASLt that will run the plan, if the caller says.
};

// Polled while a call waits. An error ends the wait, though not the work waited for.
using Patience = std::function<absl::Status()>;

// Turns problems into plans: from memory, from the store, by waiting for the tuner, or by a
// verified default. Thread-safe.
class Planner {
 public:
  // A query that has been checked and looked up, and whose tuning is queued if it needs one.
  struct Ticket {
    Task task;
    std::optional<Variant> named;
    std::string library;
    std::optional<Decision> decision;
    std::shared_future<absl::StatusOr<Decision>> tuning;  // Valid if the query waits.
  };

  // The references must outlive it.
  Planner(const std::vector<DeviceInfo>& devices, const Catalog& catalog, ResilientStore& store,
          Tuner& tuner, BinaryCache& binaries)
      : devices_(devices), catalog_(catalog), store_(store), tuner_(tuner), binaries_(binaries) {}

  // By id or UUID. The first, if `name` is empty.
  absl::StatusOr<const DeviceInfo*> FindDevice(absl::string_view name) const;

  // Fails for any query that Plan would call bad, and changes nothing.
  absl::StatusOr<Task> Check(const PlanQuery& query) const;

  // The plan that an equal query got, if that is still the answer.
  std::shared_ptr<const ServedPlan> Recall(const PlanQuery& query);

  absl::StatusOr<std::shared_ptr<const ServedPlan>> Plan(const PlanQuery& query,
                                                         const Patience& patience);

  // Plan in two halves, so that many tunings can be queued before the first is waited for. Finish
  // leaves the decision that it served, if any, in the ticket.
  absl::StatusOr<Ticket> Begin(const PlanQuery& query);
  absl::StatusOr<ServedPlan> Finish(Ticket& ticket, const Patience& patience);

 private:
  using Clock = std::chrono::steady_clock;

  struct Memo {
    std::shared_ptr<const ServedPlan> served;
    uint64_t generation;
    Clock::time_point expires;
  };

  absl::StatusOr<ServedPlan> Choose(Ticket& ticket, const Patience& patience);
  absl::StatusOr<ServedPlan> ServeDecision(const Task& task, Decision& decision,
                                           const Patience& patience);
  absl::StatusOr<ServedPlan> ServeDefault(const Task& task, const Patience& patience);
  absl::StatusOr<ServedPlan> Serve(const Task& task, const Candidate& candidate, bool is_verified,
                                   const Patience& patience);

  const std::vector<DeviceInfo>& devices_;
  const Catalog& catalog_;
  ResilientStore& store_;
  Tuner& tuner_;
  BinaryCache& binaries_;

  std::mutex mutex_;
  LruCache<Memo> memos_{32 << 20};    // By query, weighed in bytes.
  LruCache<bool> verified_{1 << 16};  // By group and variant.
};

}  // namespace skud
