#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "kernels/binary_cache.h"
#include "kernels/catalog.h"
#include "kernels/comparison.h"
#include "tuner/worker/pulse.h"
#include "tuner/worker/reference_check.h"
#include "tuner/worker/user_reference.h"

namespace skud {

// Whether a variant is right.
struct Verdict {
  std::string refusal;  // Why it could not be launched or judged, if so.
  std::string fault;    // What it got wrong, if anything.
  double error = 0;     // Against the f64 reference; or if it is wrong, against the plain variant.

  bool is_right() const { return refusal.empty() && fault.empty(); }
};

struct Sample {
  std::string refusal;
  double time_us = 0;
};

// One task, set up on a device so that its variants can be checked and timed. It runs untried
// kernels, so it belongs in a worker process.
class Bench {
 public:
  // For a user's op, `plain` is its reference. Takes no device memory yet. The references must
  // outlive it.
  Bench(Task task, Candidate plain, Device& device, BinaryCache& binaries,
        Pulse& pulse = Pulse::Unwatched());
  Bench(const Bench&) = delete;
  Bench& operator=(const Bench&) = delete;

  const Task& task() const { return task_; }

  // The sources of a task's comparisons. They and the plain variant's must be compiled
  // before Open.
  static Recipe ComparisonFor(const Task& task);

  // Fills the scratch operands, runs the plain variant, and checks it against the op's reference.
  // ResourceExhausted if that needs more than the budget, or than half of what is free.
  absl::Status Open(Values values, int64_t budget_bytes);

  double plain_seconds() const { return plain_seconds_; }

  // Compares all that the candidate writes with what the plain variant wrote. It runs twice: over
  // poisoned workspace, and then over what the first run left there. On level values, and for a
  // chain, it must also agree with the reference as closely as the plain variant must.
  absl::StatusOr<Verdict> Check(const Candidate& candidate);

  // One sample of the time of a launch, over operands that rotate so that no cache holds them.
  // A small problem on the CPU keeps to one set, since in use its operands are in the cache.
  absl::StatusOr<Sample> Time(const Candidate& candidate);

 private:
  absl::Status Run(const Recipe& recipe, const Pointers& pointers);
  absl::StatusOr<std::string> RunOn(Scratch::Side side, const Recipe& recipe, Activity activity);
  absl::Status RunPlain();
  absl::Status RunUsersReference();
  absl::StatusOr<std::string> RunUsers(const Recipe& recipe, int run);
  absl::StatusOr<Verdict> CheckUsers(const Candidate& candidate);
  Tolerance ToleranceOf(const Candidate& candidate, int slot) const;
  absl::StatusOr<Findings> Compare(const Candidate& candidate, int slot);
  absl::StatusOr<std::string> Describe(int slot, const Findings& findings);
  absl::Status ReserveWorkspace(int64_t bytes);
  absl::Status PlanSeries();

  const Task task_;
  Device& device_;
  BinaryCache& binaries_;
  Pulse& pulse_;
  const Candidate plain_;
  bool has_checked_ = false;
  int64_t spare_bytes_ = 0;
  double plain_seconds_ = 0;
  double quickest_seconds_ = 1e9;  // Of any run so far.

  Scratch scratch_;
  std::unique_ptr<ReferenceSamples> reference_;
  std::unique_ptr<UserReference> users_reference_;  // In its place.
  Memory report_;
  Memory workspace_;
  int64_t workspace_bytes_ = 0;
  Memory rotation_;
  Memory eviction_;
  std::span<std::byte> evicting_;
  std::vector<Pointers> series_;
  std::map<std::string, Stopwatch> stopwatches_;  // Last, since they point into all the above.
};

}  // namespace skud
