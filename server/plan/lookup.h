#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "server/fleet/fleet.h"
#include "server/plan/builder.h"
#include "server/plan/policy.h"
#include "server/plan/stored.h"

namespace skud {

struct PlanQuery {
  std::string problem;
  std::string device;
  std::string variant;
  OnMiss on_miss = OnMiss::kDefault;
  bool force = false;
  std::string library;  // The version of the library that will run the plan, if the caller says.
  int threads = 0;      // That will run a plan for the CPU. 0 for the daemon's own count.
  SearchBudget budget;
  std::string definition;  // The SHA-256 of the op, if the caller has defined it.
  CallersLibrary cublas;   // If it has one that the daemon may load.
};

enum class Mode : uint8_t {
  kTuning,
  // These never tune, and also serve the decisions of other environments once they are verified.
  kFrozen,              // It fails on every miss.
  kFrozenWithDefaults,  // It fails only for a caller who asks for that.
};

struct Answer {
  ServedPlan served;
  std::optional<Decision> decision;  // The pin or the winner, if one was served.
  std::optional<Decision> winner;    // Even if a pin was served in its place.
  bool has_waited = false;
};

// One query on its way to an answer. It makes the moves that NextMove gives.
class PlanLookup {
 public:
  // They must outlive it.
  struct Parts {
    StoredDecisions::Parts stored;
    Tuner& tuner;
    PlanBuilder& builder;
    Clock clock;
    Mode mode;
    std::function<void(const Task&)> on_miss;
  };

  // Makes the moves that are quick, which include queueing a tuning. So many lookups can begin
  // before the first is waited for. `task` is the query's.
  static absl::StatusOr<PlanLookup> Begin(const Parts& parts, const PlanQuery& query, Task task,
                                          const Deadline& deadline);

  const Task& task() const { return task_; }

  // Makes the rest.
  absl::StatusOr<Answer> Finish(const Deadline& deadline) &&;

 private:
  PlanLookup(const Parts& parts, const PlanQuery& query, Task task, std::optional<Variant> named);

  // These make one move each, in the order in which a query meets them.
  absl::Status AskFleet(const Deadline& deadline);
  void QueueTuning();
  absl::Status Refuse();
  absl::Status AwaitTuning(const Deadline& deadline);
  absl::StatusOr<ServedPlan> ServeDefault(const Deadline& deadline);

  // Gives the first move that is not quick.
  absl::StatusOr<Move> MakeQuickMoves(const Deadline& deadline);
  absl::Status SetAside(const Decision& failed, const absl::Status& why);
  absl::StatusOr<Answer> Conclude(ServedPlan served, std::optional<Decision> decision,
                                  const Deadline& deadline);
  Purpose purpose() const;
  void NoteMiss();

  const Parts* parts_;
  Task task_;
  std::optional<Variant> named_;
  std::string library_;
  SearchBudget budget_;
  bool is_forced_;
  Situation situation_;
  StoredDecisions stored_;
  Pending<Decision> tuning_;
  bool has_missed_ = false;
  bool has_waited_ = false;
  std::string note_;
};

}  // namespace skud
