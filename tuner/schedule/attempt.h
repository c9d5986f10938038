#pragma once

#include <functional>
#include <optional>

#include "core/plan/store.h"
#include "tuner/search/budget.h"
#include "tuner/search/peers.h"
#include "tuner/worker/trial_runner.h"

namespace skud {

// Each asks for more than the one before.
enum class Purpose : uint8_t {
  kRemeasure,  // Race again if the winner is provisional. Only a clean race replaces it.
  kDecide,     // Race if there is no winner.
  kForce,      // Race even if there is.
};

// One try at a key's tuning.
struct Attempt {
  enum class End : uint8_t {
    kDecided,  // The decision is in the store, whoever made it.
    kHeld,     // Another node is tuning it.
    kBusy,     // No one waits, and another program is using the GPU or its memory.
    kMoot,     // The winner that was to be measured again has been forgotten.
    kRefused,  // It can never be afforded.
    kFailed,
  };

  End end;
  absl::StatusOr<Decision> result;  // If there is no decision, why.
  bool is_disturbed_again = false;  // It raced a provisional winner's key, to no avail.
};

struct Assignment {
  const Task& task;
  Purpose purpose;
  // A first decision whose claim lapsed before it was published. It is kept between attempts.
  std::optional<Decision>& unpublished;
  TrialRunner::JobContext context;
  SearchObserver observer;
};

struct AttemptParts {
  TrialRunner::Parts runner;
  Store& store;
  Peers& peers;
  std::function<void(absl::Duration)> on_raced;  // Called when a race has run to its end.
};

// Finds the key decided, here or by a peer, or else races it.
Attempt MakeAttempt(const Assignment& assignment, const AttemptParts& parts);

}  // namespace skud
