#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "server/plan/lookup.h"
#include "tuner/search/function_search.h"

namespace skud {

// One key of a function, as its caller states it.
struct FunctionQuery {
  std::string problem;
  Key key;
  Environment environment;
  Configurations configurations;
  SearchBudget budget;
  absl::Duration wait;  // For another process that is tuning the key.
  bool can_try = true;
};

// The process that runs the trials.
struct FunctionCaller {
  // A report that it faulted or hung is its last.
  TakeStep take;
  std::function<absl::Status()> check;  // An error once it has gone.
  Progress progress;
};

struct FunctionAnswer {
  Decision decision;  // Of a default, only the key, the problem and the variant.
  PlanSource source = PlanSource::kDefault;
  std::string note;
};

// Decides the keys of functions. Of all the processes that meet a key at once, on this node or in
// its fleet, one tunes it and the others wait. A provisional winner is raced once more in the same
// way, by a process that meets its key after `retry_delay`. Thread-safe.
class Functions {
 public:
  // The references must outlive it.
  Functions(const DeviceInfo& cpu, ResilientStore& store, Fleet& fleet, Mode mode,
            absl::Duration retry_delay)
      : cpu_(cpu), store_(store), fleet_(fleet), mode_(mode), retry_delay_(retry_delay) {}

  // NotFound for a miss of a frozen node. Aborted if the caller is lost.
  absl::StatusOr<FunctionAnswer> Decide(const FunctionQuery& query, const FunctionCaller& caller);

  // The daemon is stopping, so a caller that is lost from now on has not crashed.
  void Close() { is_closed_ = true; }

  int64_t finished() const { return finished_; }
  int64_t running() const;

 private:
  // What the store says of a query.
  struct Known {
    std::vector<Trial> condemned;  // With first strikes.
    std::optional<Decision> pin;   // If it is legal.
    std::optional<FunctionAnswer> answer;
    bool is_settled = false;  // It has an answer that this caller need not race again.
  };

  absl::StatusOr<Known> Read(const FunctionQuery& query) const;
  absl::StatusOr<FunctionAnswer> Miss(const FunctionQuery& query, const Known& known) const;
  absl::StatusOr<std::optional<FunctionAnswer>> TakeATurn(const FunctionQuery& query,
                                                          const FunctionCaller& caller,
                                                          std::optional<Decision>& unpublished);
  absl::StatusOr<Decision> Tune(const FunctionQuery& query, const FunctionCaller& caller,
                                const Known& known);
  absl::Status Strike(const FunctionQuery& query, const Known& known, Trial trial);

  const DeviceInfo& cpu_;
  ResilientStore& store_;
  Fleet& fleet_;
  const Mode mode_;
  const absl::Duration retry_delay_;
  std::atomic<bool> is_closed_ = false;
  std::atomic<int64_t> finished_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable turn_ended_;
  std::set<std::string> turns_;  // The keys that a caller of this node is tuning.
};

}  // namespace skud
