#include "tuner/schedule/verification_queue.h"

#include <algorithm>

namespace skud {

Pending<Trial> VerificationQueue::Ask(const Task& task, const Candidate& candidate, absl::Time now,
                                      Coverage coverage) {
  std::string covers = VerificationOf(task, candidate, coverage);
  if (const auto job = std::ranges::find(jobs_, covers, &Job::covers); job != jobs_.end())
    return job->waiters.Join();
  if (jobs_.size() == kMaxJobs) {
    const auto abandoned = std::ranges::find_if(jobs_, [](const Job& job) {
      return job.state == JobState::kQueued && job.waiters.count() == 0;
    });
    if (abandoned == jobs_.end()) {
      return Waiters<Trial>::Refused(absl::ResourceExhaustedError(
          absl::StrCat(kMaxJobs, " kernels are waiting to be verified already")));
    }
    jobs_.erase(abandoned);
  }
  jobs_.push_back({NewJobId(), std::move(covers), task, candidate.offer.variant, now, coverage});
  return jobs_.back().waiters.Join();
}

VerificationQueue::Job* VerificationQueue::Start(const DeviceInfo& device, absl::Time now) {
  Job* best = nullptr;
  for (Job& job : jobs_) {
    if (job.state != JobState::kQueued || !job.task.CanBeTriedOn(device)) continue;
    if (best == nullptr || (best->waiters.count() == 0 && job.waiters.count() > 0)) best = &job;
  }
  if (best == nullptr) return nullptr;
  best->state = JobState::kRunning;
  best->since = now;
  best->device = device.id;
  return best;
}

void VerificationQueue::Finish(Job& job, absl::StatusOr<Trial> result) {
  job.waiters.Tell(job.stop.stop_requested() ? CancelledByHand() : std::move(result));
  jobs_.erase(std::ranges::find(jobs_, job.id, &Job::id));
}

bool VerificationQueue::Cancel(uint64_t id) {
  const auto job = std::ranges::find(jobs_, id, &Job::id);
  if (job == jobs_.end()) return false;
  job->stop.request_stop();
  if (job->state == JobState::kQueued) Finish(*job, CancelledByHand());
  return true;
}

void VerificationQueue::Close(const absl::Status& why) {
  for (Job& job : jobs_) {
    job.waiters.Tell(why);
    job.stop.request_stop();
  }
  std::erase_if(jobs_, [](const Job& job) { return job.state != JobState::kRunning; });
}

}  // namespace skud
