#pragma once

#include <functional>
#include <mutex>
#include <string>

#include "core/base/lru_cache.h"
#include "core/base/status.h"
#include "db/resilient_store.h"
#include "server/saved/saved_plans.h"
#include "tuner/schedule/tuner.h"

namespace skud {

// A plan with all that running it takes. Immutable.
struct ServedPlan {
  LaunchPlan plan;
  Program program;
  Binaries binaries;
  double work = 0;
  bool runs_confined = false;
};

// How long a caller will wait.
struct Deadline {
  // Polled while it waits. An error ends the wait, though not the work waited for.
  std::function<absl::Status()> check;
  // When, by the node's clock, to stop waiting for other nodes, so that there is still time for a
  // default.
  absl::Time settle_at = absl::InfiniteFuture();
};

// Turns a chosen variant into a plan, having it verified first unless it has been. Each call is
// FailedPrecondition if the variant is refused, and its caller may well have another to try.
// Thread-safe.
class PlanBuilder {
 public:
  // What it is given must outlive it. `saved` is null unless the daemon serves a file.
  PlanBuilder(const Catalog& catalog, ResilientStore& store, Tuner& tuner, BinaryCache& binaries,
              const SavedPlans* saved)
      : catalog_(catalog), store_(store), tuner_(tuner), binaries_(binaries), saved_(saved) {}

  const SavedPlans* saved() const { return saved_; }

  absl::StatusOr<ServedPlan> OfDecision(const Task& task, const Decision& decision,
                                        const Deadline& deadline);
  absl::StatusOr<ServedPlan> OfVariant(const Task& task, const Variant& variant,
                                       const Deadline& deadline);

  // The nearest key's winner, or else the best guess that passes.
  absl::StatusOr<ServedPlan> OfDefault(const Task& task, const Deadline& deadline);

  // The same winner as `earlier` has, for another problem of its key, if that needs no verifying.
  std::optional<ServedPlan> Like(const LaunchPlan& earlier, const Task& task);

  // The plan, or else one that a caller with that version of its library can run.
  absl::StatusOr<ServedPlan> ForLibrary(const Task& task, ServedPlan served,
                                        const std::string& library, const Deadline& deadline);

 private:
  // How much of what it will be asked to do a variant is known to do right.
  enum class Checked : uint8_t { kNotAtAll, kKey, kExactShape };

  bool RunsTheSameBinaries(const Decision& decision, const Task& task,
                           const Candidate& winner) const;
  absl::StatusOr<ServedPlan> Serve(const Task& task, const Candidate& candidate, Checked checked,
                                   const Deadline& deadline);
  absl::Status Verify(const Task& task, const Candidate& candidate, const Deadline& deadline);
  absl::Status CheckExactShape(const Task& task, const Candidate& candidate,
                               const Deadline& deadline);

  const Catalog& catalog_;
  ResilientStore& store_;
  Tuner& tuner_;
  BinaryCache& binaries_;
  const SavedPlans* saved_;

  std::mutex mutex_;
  LruCache<bool> verified_{1 << 16};  // By group and variant.
  LruCache<bool> dear_{1 << 12};      // The keys whose reference is slow.
};

}  // namespace skud
