#pragma once

#include <memory>
#include <set>
#include <string>

#include "kernels/compile/binary_cache.h"
#include "tuner/worker/heartbeat.h"
#include "tuner/worker/trial/scratch.h"

namespace skud {

// One task's operands and workspace on a device, which its variants are checked and timed on. It
// runs untried kernels, so it belongs in a worker process.
class TrialSetup {
 public:
  // They must outlive it.
  struct Parts {
    Device& device;
    BinaryCache& binaries;
    Heartbeat& heartbeat = Heartbeat::Unwatched();
  };

  // Takes no device memory yet.
  TrialSetup(Task task, const Parts& parts)
      : task_(std::move(task)), parts_(parts), scratch_(task_, parts.device) {}
  TrialSetup(const TrialSetup&) = delete;
  TrialSetup& operator=(const TrialSetup&) = delete;

  // Fills the operands. ResourceExhausted if that needs more than the budget, or than half of what
  // is free.
  absl::Status Open(Values values, int64_t budget_bytes);

  const Task& task() const { return task_; }
  Device& device() const { return parts_.device; }
  Heartbeat& heartbeat() const { return parts_.heartbeat; }
  Scratch& scratch() { return scratch_; }
  std::byte* workspace() const { return workspace_.get(); }
  int64_t spare_bytes() const { return spare_bytes_; }  // Of the budget.

  // Of the runs so far.
  double quickest_seconds() const { return quickest_seconds_; }
  Scratch::Side last_side() const { return last_side_; }
  std::set<std::string>& undone() { return undone_; }  // The forms that have been seen to restore.

  absl::StatusOr<Binaries> BinariesFor(const Recipe& recipe) const;

  // Poisons that much workspace, which moves if it has to grow.
  absl::Status ReserveWorkspace(int64_t bytes);

  // Launches it once, over poisoned outputs. Gives its refusal, if any.
  absl::StatusOr<std::string> RunOn(Scratch::Side side, const Recipe& recipe, Activity activity);

 private:
  const Task task_;
  const Parts parts_;
  Scratch scratch_;
  std::set<std::string> undone_;
  Memory workspace_;
  int64_t workspace_bytes_ = 0;
  int64_t spare_bytes_ = 0;
  double quickest_seconds_ = 1e9;
  Scratch::Side last_side_ = Scratch::kCandidate;
};

// What a failure to launch says about the variant: why it was refused, or else nothing. It stays an
// error if the device is to blame.
absl::StatusOr<std::string> RefusalOf(const absl::Status& launch);

}  // namespace skud
