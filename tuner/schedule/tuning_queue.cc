#include "tuner/schedule/tuning_queue.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/definition/definition.h"

namespace skud {
namespace {

using Job = TuningQueue::Job;
using End = Attempt::End;

// A job that cuts in has at most this share of the other's work.
constexpr double kMuchSmaller = 1.0 / 8;

bool IsDormant(const Job& job) {
  return job.state == JobState::kResting || job.state == JobState::kCancelled;
}

// The higher goes first.
int PriorityOf(const Job& job) {
  if (job.waiters.count() > 0) return 2;
  return IsDormant(job) ? 0 : 1;
}

void Move(Job& job, JobState state, absl::Time now, absl::Time due = absl::InfinitePast()) {
  job.state = state;
  job.since = now;
  job.due = due;
}

}  // namespace

// Most keys are tuned in a second or so. The ceiling bounds the load of a fleet that waits for one.
absl::Duration TuningQueue::PauseWhileHeld(int times_held) {
  return absl::Milliseconds(std::min(100 << std::min(times_held, 5), 2000));
}

bool TuningQueue::CanStartOn(const Job& job, const DeviceInfo& device) const {
  const int cores = job.purpose == Purpose::kRemeasure ? job.task.device.processors : 1;
  return job.state != JobState::kRunning && job.task.CanBeTriedOn(device) &&
         (job.waiters.count() > 0 || device.is_gpu() || free_cores_ >= 0.75 * cores);
}

// A job at idle priority could hold the device for as long as the host is busy.
void TuningQueue::Hurry(const Task& awaited) {
  for (Job& job : jobs_) {
    if (job.state != JobState::kRunning || !job.is_idle || job.halt != Job::Halt::kNone ||
        job.task.device.is_gpu() != awaited.device.is_gpu())
      continue;
    job.halt = Job::Halt::kHurried;
    job.stop.request_stop();
  }
}

absl::StatusOr<Job*> TuningQueue::Ask(const Task& task, Purpose purpose, bool waits,
                                      absl::Time now) {
  auto job = std::ranges::find_if(jobs_, [&](const Job& one) {
    return one.task.key == task.key && one.task.call.op == task.call.op &&
           one.task.device.cublas == task.device.cublas;
  });
  const bool is_new = job == jobs_.end();
  const bool wakes =
      is_new ? purpose != Purpose::kRemeasure
             : IsDormant(*job) &&
                   (waits || (job->state == JobState::kResting && purpose > job->purpose));
  if (wakes) {
    const size_t active = jobs_.size() - std::ranges::count_if(jobs_, IsDormant);
    if (active >= (waits ? kMaxActive : kMaxActive / 2))
      return absl::ResourceExhaustedError(absl::StrCat(active, " tunings are queued already"));
  }
  if (waits) Hurry(task);
  if (is_new) job = jobs_.insert(job, {NewJobId(), task, task.work(), purpose});
  if (wakes) {
    job->purpose = purpose;
    job->budget = {};
    job->note.clear();
    Move(*job, JobState::kQueued, now);
  } else if (is_new) {
    Rest(*job, purpose, absl::OkStatus(), now);
  } else if (!IsDormant(*job)) {
    job->purpose = std::max(job->purpose, purpose);
  }
  return &*job;
}

Job* TuningQueue::Start(const DeviceInfo& device, absl::Time now, const Job* long_job) {
  if (long_job != nullptr && now - long_job->since < kTurn) return nullptr;
  Job* best = nullptr;
  for (Job& job : jobs_) {
    if (job.due > now || !CanStartOn(job, device)) continue;
    if (long_job != nullptr &&
        (job.waiters.count() == 0 || job.work > kMuchSmaller * long_job->work))
      continue;
    if (best == nullptr || PriorityOf(job) > PriorityOf(*best)) best = &job;
  }
  if (best == nullptr) return nullptr;
  Move(*best, JobState::kRunning, now);
  best->device = device.id;
  best->stop = {};
  best->note.clear();
  return best;
}

void TuningQueue::Finish(Job& job, Attempt attempt, absl::Time now) {
  const bool is_awaited = job.waiters.count() > 0;
  const absl::Status why = attempt.result.status();
  job.progress = {};
  const Job::Halt halt = std::exchange(job.halt, Job::Halt::kNone);
  job.times_held = attempt.end == End::kHeld && halt == Job::Halt::kNone ? job.times_held + 1 : 0;
  if (job.times_held == 0) job.unpublished.reset();

  if (halt == Job::Halt::kRetired) return Erase(job);
  if (halt == Job::Halt::kOverruled)
    return is_awaited ? Move(job, JobState::kQueued, now) : Erase(job);
  if (halt == Job::Halt::kHurried && attempt.end != End::kDecided)
    return Move(job, JobState::kQueued, now);
  if (halt == Job::Halt::kCancelled && attempt.end != End::kDecided) {
    job.waiters.Tell(CancelledByHand());
    return MakeDormant(job, JobState::kCancelled, now, absl::InfiniteFuture());
  }
  if (attempt.end == End::kHeld)
    return Move(job, JobState::kHeld, now, now + PauseWhileHeld(job.times_held - 1));
  // More may have been asked of it while it ran.
  if ((attempt.end == End::kBusy && is_awaited) ||
      (attempt.end == End::kMoot && job.purpose != Purpose::kRemeasure))
    return Move(job, JobState::kQueued, now);

  const bool is_provisional = attempt.result.ok() && attempt.result->provisional;
  job.waiters.Tell(std::move(attempt.result));
  if (attempt.is_disturbed_again) job.retries = kMaxRetries;
  if (is_provisional) return Rest(job, Purpose::kRemeasure, why, now);
  if (attempt.end == End::kBusy || attempt.end == End::kFailed)
    return Rest(job, job.purpose, why, now);
  Erase(job);
}

// While it rests, it holds off the callers who do not wait.
void TuningQueue::Rest(Job& job, Purpose purpose, const absl::Status& why, absl::Time now) {
  if (job.retries == kMaxRetries && purpose != Purpose::kRemeasure) return Erase(job);
  job.purpose = purpose;
  job.note = why.ok() ? "its winner is provisional" : std::string(why.message());
  MakeDormant(job, JobState::kResting, now,
              job.retries == kMaxRetries ? absl::InfiniteFuture()
                                         : now + retry_delay_ * (1 << job.retries++));
}

void TuningQueue::MakeDormant(Job& job, JobState state, absl::Time now, absl::Time due) {
  Move(job, state, now, due);
  if (std::cmp_less_equal(std::ranges::count_if(jobs_, IsDormant), kMaxDormant)) return;
  jobs_.erase(std::ranges::min_element(jobs_, {}, [&](const Job& one) {
    return IsDormant(one) && &one != &job ? one.since : absl::InfiniteFuture();
  }));
}

void TuningQueue::Erase(const Job& job) { jobs_.erase(std::ranges::find(jobs_, job.id, &Job::id)); }

absl::Time TuningQueue::NextDue(const DeviceInfo& device) const {
  absl::Time next = absl::InfiniteFuture();
  for (const Job& job : jobs_) {
    if (CanStartOn(job, device)) next = std::min(next, job.due);
  }
  return next;
}

void TuningQueue::Overrule(const std::function<bool(const Key&)>& is_changed) {
  for (auto job = jobs_.begin(); job != jobs_.end();) {
    if (!is_changed(job->task.key)) {
      ++job;
    } else if (job->state != JobState::kRunning && job->waiters.count() == 0) {
      job = jobs_.erase(job);
    } else {
      job->purpose = Purpose::kDecide;
      if (job->state == JobState::kRunning) {
        job->halt = Job::Halt::kOverruled;
        job->stop.request_stop();
      } else {
        job->unpublished.reset();
      }
      ++job;
    }
  }
}

void TuningQueue::Retire(const std::function<bool(const Task&)>& is_stale) {
  for (Job& job : jobs_) {
    if (!is_stale(job.task)) continue;
    job.waiters.Tell(absl::FailedPreconditionError(absl::StrCat(
        "its definition was changed or removed while it was tuned: ", kUnheldDefinition)));
    job.halt = Job::Halt::kRetired;
    job.stop.request_stop();
  }
  std::erase_if(jobs_, [](const Job& job) {
    return job.halt == Job::Halt::kRetired && job.state != JobState::kRunning;
  });
}

bool TuningQueue::Cancel(uint64_t id, absl::Time now) {
  const auto job = std::ranges::find(jobs_, id, &Job::id);
  if (job == jobs_.end()) return false;
  job->halt = Job::Halt::kCancelled;
  job->note.clear();
  if (job->state == JobState::kRunning) {
    job->stop.request_stop();
  } else {
    Finish(*job, {End::kFailed, CancelledByHand()}, now);
  }
  return true;
}

void TuningQueue::Close(const absl::Status& why) {
  for (Job& job : jobs_) {
    job.waiters.Tell(why);
    job.stop.request_stop();
  }
  std::erase_if(jobs_, [](const Job& job) { return job.state != JobState::kRunning; });
}

bool TuningQueue::IsHeld(const Key& key) const {
  return std::ranges::any_of(
      jobs_, [&](const Job& job) { return job.times_held > 0 && job.task.key == key; });
}

}  // namespace skud
