#include "tuner/tuner.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "core/log.h"
#include "core/status.h"
#include "tuner/race.h"
#include "tuner/search.h"

namespace skud {
namespace {

// After this many, a key that stays disturbed is left until someone asks for it again.
constexpr int kMaxRetries = 5;

absl::Status Stopping() { return absl::UnavailableError("the daemon is stopping"); }

absl::Status Postponed() { return absl::AbortedError("the device is busy"); }

template <typename Result>
std::shared_future<absl::StatusOr<Result>> Failed(absl::Status status) {
  std::promise<absl::StatusOr<Result>> promise;
  promise.set_value(std::move(status));
  return promise.get_future().share();
}

// Whether other work or throttling would spoil a race on the device just now.
bool IsBusy(const DeviceInfo& device, Lab& lab) {
  const absl::StatusOr<double> bandwidth = lab.MeasureBandwidth();
  return bandwidth.ok() && IsDisturbed({.is_gpu = device.is_gpu(),
                                        .bandwidth = *bandwidth,
                                        .best_bandwidth = lab.best_bandwidth(),
                                        .peak_bandwidth = device.peak_bytes_per_s});
}

}  // namespace

Tuner::Tuner(const std::vector<DeviceInfo>& devices, TunerOptions options, const Catalog& catalog,
             Store& store, BinaryCache& binaries)
    : options_(std::move(options)), catalog_(catalog), store_(store), binaries_(binaries) {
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
  auto job = std::ranges::find(tunings_, id, &Job<Decision>::id);
  if (job == tunings_.end()) {
    // Half of the queue is kept for those who wait.
    if (tunings_.size() >= (urgency >= Urgency::kWaited ? kMaxQueued : kMaxQueued / 2)) {
      return Failed<Decision>(absl::ResourceExhaustedError(
          absl::StrCat(tunings_.size(), " tunings are queued already")));
    }
    job = tunings_.insert(job, {.id = std::move(id), .task = task, .urgency = urgency});
    if (urgency == Urgency::kLater)
      job->not_before = Clock::now() + absl::ToChronoMilliseconds(options_.retry_delay);
  } else if (urgency >= Urgency::kWaited) {
    job->urgency = std::max(job->urgency, urgency);
    job->not_before = {};
  }
  ++changes_;
  changed_.notify_all();
  return job->future;
}

std::shared_future<absl::StatusOr<Trial>> Tuner::Verify(const Task& task,
                                                        const Candidate& candidate) {
  std::string id = VerificationOf(task, candidate);
  const std::lock_guard lock(mutex_);
  if (stopped_) return Failed<Trial>(Stopping());
  auto job = std::ranges::find(verifications_, id, &Job<Trial>::id);
  if (job == verifications_.end())
    job = verifications_.insert(job,
                                {.id = std::move(id), .task = task, .variant = candidate.name()});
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
  for (const auto& [device, state] : workers_) {
    counts.workers += state.first ? 1 : 0;
    counts.workers_lost += state.second;
  }
  return counts;
}

void Tuner::Serve(const DeviceInfo& device, const std::stop_token& stop) {
  Lab lab(device, options_, catalog_, binaries_, gates_.at(device.id), stop);
  Clock::time_point last_work = Clock::now();
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    const uint64_t seen = changes_;
    lock.unlock();
    if (RunVerifications(device, lab)) last_work = Clock::now();
    const Clock::time_point idle_at = last_work + absl::ToChronoMilliseconds(options_.idle_timeout);

    lock.lock();
    workers_[device.id] = {lab.has_worker(), lab.workers_lost()};
    Clock::time_point wake = lab.has_worker() ? idle_at : Clock::now() + std::chrono::hours(1);
    if (const auto job = NextTuning(device, wake); job != tunings_.end()) {
      job->running = true;
      const Urgency urgency = job->urgency;
      lock.unlock();
      absl::StatusOr<Decision> result = RunTuning(job->task, urgency, device, lab, stop);
      last_work = Clock::now();
      lock.lock();
      workers_[device.id] = {lab.has_worker(), lab.workers_lost()};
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
    if (job->running || job->task.device.model != device.model) continue;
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
    const auto job = std::ranges::find_if(verifications_, [&](const Job<Trial>& j) {
      return !j.running && j.task.device.model == device.model;
    });
    if (job == verifications_.end()) return any;
    job->running = true;
    lock.unlock();
    absl::StatusOr<Trial> trial = VerifyVariant(job->task, job->variant, catalog_, lab);
    if (trial.ok() && trial->is_condemning()) {
      const absl::Status stored =
          store_.Condemn(job->task.key, catalog_.EnvironmentOf(job->task), *trial);
      if (!stored.ok()) trial = stored;
    }
    lock.lock();
    job->promise.set_value(absl::IsCancelled(trial.status()) ? Stopping() : std::move(trial));
    verifications_.erase(job);
  }
}

absl::StatusOr<Decision> Tuner::RunTuning(const Task& task, Urgency urgency,
                                          const DeviceInfo& device, Lab& lab,
                                          const std::stop_token& stop) {
  // The key may have been decided between its caller's lookup and the request.
  SKUD_ASSIGN_OR_RETURN(std::optional<Decision> known, FindUsable(task, catalog_, store_));
  const bool is_remeasuring = known && urgency == Urgency::kLater && known->provisional;
  if (known && urgency != Urgency::kForced && !is_remeasuring) return *std::move(known);
  if (is_remeasuring && IsBusy(device, lab)) return *std::move(known);
  // With no one waiting, a busy GPU is passed over once: the job comes back as a retry.
  if (urgency == Urgency::kBackground && device.is_gpu() && IsBusy(device, lab)) return Postponed();

  const absl::Time start = absl::Now();
  const auto pause = [&] {
    RunVerifications(device, lab);
    return stop.stop_requested() ? Stopping() : absl::OkStatus();
  };
  absl::StatusOr<Decision> decision = Search(task, catalog_, lab, store_, pause);
  if (!decision.ok()) {
    if (absl::IsResourceExhausted(decision.status())) lab.Dismiss();
    if (!stop.stop_requested())
      LogWarning("could not tune ", ToString(task.call.problem), ": ", decision.status().message());
    return decision;
  }
  // Only a clean race may replace a winner that is being served.
  if (is_remeasuring && decision->provisional) return *std::move(known);
  SKUD_RETURN_IF_ERROR(store_.Put(*decision));
  LogInfo(absl::StrFormat("tuned %s on %s in %.2f s: %s, %.4g us%s", decision->problem, device.id,
                          absl::ToDoubleSeconds(absl::Now() - start), decision->variant.name(),
                          decision->time_us, decision->provisional ? ", provisional" : ""));
  const std::lock_guard lock(mutex_);
  ++finished_;
  return decision;
}

// A job that failed or was disturbed stays in the queue, and so holds off those who do not wait.
void Tuner::Finish(Tunings::iterator job, absl::StatusOr<Decision> result) {
  if (result.status() == Postponed() && job->urgency >= Urgency::kWaited) {
    job->running = false;  // Someone began to wait in the meantime.
    return;
  }
  if ((!result.ok() || result->provisional) && job->retries < kMaxRetries) {
    const auto delay = absl::ToChronoMilliseconds(options_.retry_delay * (1 << job->retries));
    tunings_.push_back({.id = job->id,
                        .task = std::move(job->task),
                        .urgency = Urgency::kLater,
                        .not_before = Clock::now() + delay,
                        .retries = job->retries + 1});
  }
  job->promise.set_value(std::move(result));
  tunings_.erase(job);
}

}  // namespace skud
