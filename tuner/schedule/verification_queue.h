#pragma once

#include <list>
#include <stop_token>
#include <string>

#include "core/plan/decision.h"
#include "kernels/family/catalog.h"
#include "tuner/schedule/jobs.h"
#include "tuner/verify/verification.h"

namespace skud {

// The verifications, one for each variant of a group. One whose callers have gone is still done,
// since they may well ask again, but it goes last and is the first to be dropped. It does no work
// and reads no clock. Not thread-safe.
class VerificationQueue {
 public:
  static constexpr size_t kMaxJobs = 1024;

  struct Job {
    uint64_t id;
    std::string covers;  // As VerificationOf gives it.
    Task task;
    Variant variant;
    absl::Time since;
    Coverage coverage;
    JobState state = JobState::kQueued;
    std::string device;
    std::stop_source stop;
    Waiters<Trial> waiters;
  };

  // ResourceExhausted if the queue is full of jobs that someone waits for.
  Pending<Trial> Ask(const Task& task, const Candidate& candidate, absl::Time now,
                     Coverage coverage = Coverage::kKey);

  // The job that the device should now run, if any. It stays valid until Finish.
  Job* Start(const DeviceInfo& device, absl::Time now);
  void Finish(Job& job, absl::StatusOr<Trial> result);

  // False if there is no such job.
  bool Cancel(uint64_t id);

  // Tells all who wait, and stops what is running.
  void Close(const absl::Status& why);

  const std::list<Job>& jobs() const { return jobs_; }

 private:
  std::list<Job> jobs_;
};

}  // namespace skud
