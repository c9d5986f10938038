#include "tuner/tuner.h"

#include <algorithm>

#include "core/log.h"
#include "core/status.h"
#include "tuner/search.h"

namespace skud {
namespace {

// After this many, a key that stays disturbed is left until someone asks for it again.
constexpr int kMaxRetries = 5;

absl::Status Stopping() { return absl::UnavailableError("the daemon is stopping"); }

// The one CPU also takes the work of callers with fewer threads.
bool MayTake(const DeviceInfo& device, const Task& task) {
  return device.is_gpu() ? task.device.model == device.model : task.device.id == device.id;
}

template <typename Result>
std::shared_future<absl::StatusOr<Result>> Failed(absl::Status status) {
  std::promise<absl::StatusOr<Result>> promise;
  promise.set_value(std::move(status));
  return promise.get_future().share();
}

}  // namespace

Tuner::Tuner(const std::vector<DeviceInfo>& devices, const TunerOptions& options, Parts parts)
    : options_(options), parts_(std::move(parts)) {
  for (const DeviceInfo& device : devices) gates_.try_emplace(device.id);
  for (const DeviceInfo& device : devices) {
    threads_.emplace_back([this, device](const std::stop_token& stop) { Serve(device, stop); });
  }
}

Tuner::~Tuner() { Stop(); }

void Tuner::Stop() {
  for (std::jthread& thread : threads_) thread.request_stop();
  threads_.clear();
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  for (auto& job : std::exchange(tunings_, {})) job.promise.set_value(Stopping());
  for (auto& job : std::exchange(verifications_, {})) job.promise.set_value(Stopping());
}

std::shared_future<absl::StatusOr<Decision>> Tuner::Tune(const Task& task, Urgency urgency) {
  std::string id = ToString(task.key);
  const std::lock_guard lock(mutex_);
  if (stopped_) return Failed<Decision>(Stopping());
  auto job = std::ranges::find(tunings_, id, &TuningJob::id);
  if (job == tunings_.end()) {
    // Half of the queue is kept for those who wait.
    if (tunings_.size() >= (urgency >= Urgency::kWaited ? kMaxQueued : kMaxQueued / 2)) {
      return Failed<Decision>(absl::ResourceExhaustedError(
          absl::StrCat(tunings_.size(), " tunings are queued already")));
    }
    job = tunings_.insert(job, {{std::move(id)}, Tuning(task), urgency});
    if (urgency == Urgency::kLater)
      job->not_before = Clock::now() + absl::ToChronoMilliseconds(options_.retry_delay);
  } else if (urgency >= Urgency::kWaited) {
    job->urgency = std::max(job->urgency, urgency);
    if (job->times_held == 0) job->not_before = {};
  }
  ++changes_;
  changed_.notify_all();
  return job->future;
}

bool Tuner::IsHeldElsewhere(const Task& task) const {
  const std::string id = ToString(task.key);
  const std::lock_guard lock(mutex_);
  const auto job = std::ranges::find(tunings_, id, &TuningJob::id);
  return job != tunings_.end() && job->times_held > 0;
}

std::shared_future<absl::StatusOr<Trial>> Tuner::Verify(const Task& task,
                                                        const Candidate& candidate) {
  std::string id = VerificationOf(task, candidate);
  const std::lock_guard lock(mutex_);
  if (stopped_) return Failed<Trial>(Stopping());
  auto job = std::ranges::find(verifications_, id, &VerificationJob::id);
  if (job == verifications_.end())
    job = verifications_.insert(job, {{std::move(id)}, task, candidate.name()});
  ++changes_;
  changed_.notify_all();
  return job->future;
}

Tuner::Counts Tuner::counts() const {
  const std::lock_guard lock(mutex_);
  Counts counts{.finished = finished_};
  for (const auto& job : tunings_) {
    if (job.running || job.urgency != Urgency::kLater)
      ++(job.running ? counts.running : counts.queued);
  }
  for (const auto& [device, lab] : labs_) {
    counts.labs.workers += lab.workers;
    counts.labs.workers_lost += lab.workers_lost;
    for (const auto& [outcome, count] : lab.rejections) counts.labs.rejections[outcome] += count;
  }
  return counts;
}

void Tuner::Serve(const DeviceInfo& device, const std::stop_token& stop) {
  Lab lab(device, options_, parts_.catalog, parts_.binaries, gates_.at(device.id), stop);
  const auto pause = [&] {
    RunVerifications(device, lab);
    return stop.stop_requested() ? absl::CancelledError() : absl::OkStatus();
  };
  const auto on_raced = [&](absl::Duration took) {
    parts_.on_raced(took);
    const std::lock_guard lock(mutex_);
    ++finished_;
  };
  const Tuning::Means means{device, parts_.catalog, parts_.store, parts_.peers,
                            lab,    pause,          on_raced};
  Clock::time_point last_work = Clock::now();
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    const uint64_t seen = changes_;
    lock.unlock();
    if (RunVerifications(device, lab)) last_work = Clock::now();
    const Clock::time_point idle_at = last_work + absl::ToChronoMilliseconds(options_.idle_timeout);

    lock.lock();
    labs_[device.id] = lab.counts();
    Clock::time_point wake = lab.has_worker() ? idle_at : Clock::now() + std::chrono::hours(1);
    if (const auto job = NextTuning(device, wake); job != tunings_.end()) {
      job->running = true;
      const Urgency urgency = job->urgency;
      lock.unlock();
      absl::StatusOr<Decision> result = job->tuning.Attempt(urgency, means);
      if (result.status() != Tuning::HeldElsewhere()) last_work = Clock::now();
      lock.lock();
      labs_[device.id] = lab.counts();
      Finish(job, stop.stop_requested() ? Stopping() : std::move(result));
    } else if (lab.has_worker() && Clock::now() >= idle_at) {
      lock.unlock();
      lab.Dismiss();
    } else {
      changed_.wait_until(lock, stop, wake, [&] { return changes_ != seen; });
    }
  }
}

// The most urgent that is due, or else the end, with `wake` brought forward to when one will be.
Tuner::Tunings::iterator Tuner::NextTuning(const DeviceInfo& device, Clock::time_point& wake) {
  const Clock::time_point now = Clock::now();
  auto best = tunings_.end();
  for (auto job = tunings_.begin(); job != tunings_.end(); ++job) {
    if (job->running || !MayTake(device, job->tuning.task())) continue;
    if (job->not_before > now) {
      wake = std::min(wake, job->not_before);
    } else if (best == tunings_.end() || std::min(job->urgency, Urgency::kWaited) > best->urgency) {
      best = job;
    }
  }
  return best;
}

bool Tuner::RunVerifications(const DeviceInfo& device, Lab& lab) {
  for (bool any = false;; any = true) {
    std::unique_lock lock(mutex_);
    const auto job = std::ranges::find_if(verifications_, [&](const VerificationJob& j) {
      return !j.running && MayTake(device, j.task);
    });
    if (job == verifications_.end()) return any;
    job->running = true;
    lock.unlock();
    absl::StatusOr<Trial> trial = VerifyVariant(job->task, job->variant, parts_.catalog, lab);
    if (trial.ok() && trial->outcome != Outcome::kTimed)
      LogRejection(ToString(job->task.call.problem), *trial);
    if (trial.ok() && trial->is_condemning()) {
      const absl::Status stored =
          parts_.store.Condemn(job->task.key, parts_.catalog.EnvironmentOf(job->task), *trial);
      if (!stored.ok()) trial = stored;
    }
    lock.lock();
    labs_[device.id] = lab.counts();
    job->promise.set_value(absl::IsCancelled(trial.status()) ? Stopping() : std::move(trial));
    verifications_.erase(job);
  }
}

// A job that failed or was disturbed stays in the queue, and so holds off those who do not wait.
void Tuner::Finish(Tunings::iterator job, absl::StatusOr<Decision> result) {
  if (result.status() == Tuning::HeldElsewhere()) {
    job->running = false;
    job->not_before = Clock::now() + Tuning::PauseWhileHeld(job->times_held++);
    return;
  }
  if (result.status() == Tuning::DeviceIsBusy() && job->urgency >= Urgency::kWaited) {
    job->running = false;  // Someone began to wait in the meantime.
    return;
  }
  if ((!result.ok() || result->provisional) && job->retries < kMaxRetries) {
    const auto delay = absl::ToChronoMilliseconds(options_.retry_delay * (1 << job->retries));
    tunings_.push_back({{job->id},
                        Tuning(job->tuning.task()),
                        Urgency::kLater,
                        Clock::now() + delay,
                        job->retries + 1});
  }
  job->promise.set_value(std::move(result));
  tunings_.erase(job);
}

}  // namespace skud
