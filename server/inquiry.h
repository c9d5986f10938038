#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "server/fleet/fleet.h"
#include "server/policy.h"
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
class Inquiry {
 public:
  // They must outlive it.
  struct Parts {
    const std::vector<DeviceInfo>& devices;
    const Catalog& catalog;
    ResilientStore& store;
    Fleet& fleet;
    Tuner& tuner;
    Serving& serving;
    Clock clock;
    Mode mode;
    std::function<void(const Task&)> on_miss;
  };

  // Makes the moves that are quick, which include queueing a tuning. So many inquiries can begin
  // before the first is waited for. `task` is the query's.
  static absl::StatusOr<Inquiry> Begin(const Parts& parts, const PlanQuery& query, Task task,
                                       const Patience& patience);

  const Task& task() const { return task_; }

  // Makes the rest.
  absl::StatusOr<Answer> Finish(const Patience& patience) &&;

 private:
  Inquiry(const Parts& parts, Task task) : parts_(&parts), task_(std::move(task)) {}

  absl::StatusOr<Move> MakeQuickMoves(const Patience& patience);
  absl::Status LookUp();
  absl::StatusOr<std::optional<Decision>> FindInAnyEnvironment() const;
  bool WillDo(const Decision& decision) const;
  absl::Status AskFleet(const Patience& patience);
  absl::Status AwaitTuning(const Patience& patience);
  absl::Status SetAside(const Decision& failed, const absl::Status& why);
  absl::StatusOr<ServedPlan> ServeDefault(const Patience& patience);
  absl::StatusOr<Answer> Conclude(ServedPlan served, std::optional<Decision> decision,
                                  const Patience& patience);
  void NoteMiss();

  const Parts* parts_;
  Task task_;
  std::vector<Key> keys_;  // The task's, and then the others whose pins hold for it.
  std::optional<Variant> named_;
  std::string library_;
  SearchBudget budget_;

  Situation situation_;
  std::optional<Decision> pin_;
  std::optional<Decision> winner_;
  std::vector<Decision> failed_;
  Purpose purpose_ = Purpose::kDecide;
  Pending<Decision> tuning_;
  bool has_missed_ = false;
  bool has_waited_ = false;
  std::string note_;
};

}  // namespace skud
