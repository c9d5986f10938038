#include "tuner/schedule/tuner.h"

#include <algorithm>

#include "core/base/file.h"
#include "core/base/text.h"
#include "runtime/cpu/limits.h"
#include "tuner/verify/condemnations.h"
#include "tuner/verify/verification.h"
#include "tuner/worker/budget.h"

namespace skud {
namespace {

// At least two, so that one that hangs holds up no other. On a GPU each needs a context.
int VerifiersFor(const DeviceInfo& device) {
  return device.is_gpu() ? 2 : std::clamp(device.processors / 4, 2, 8);
}

template <typename Job>
std::string DeviceOf(const Job& job) {
  return job.state == JobState::kRunning ? job.device : job.task.device.id;
}

}  // namespace

Tuner::Tuner(const std::vector<DeviceInfo>& devices, const TunerOptions& options, Parts parts)
    : options_(options), parts_(std::move(parts)) {
  for (const DeviceInfo& device : devices)
    pools_.try_emplace(device.id, device, parts_.binaries.folder(), parts_.clock);
  for (auto& [id, pool] : pools_) {
    const auto start = [&, on = &pool](auto serve) {
      threads_.emplace_back([=, this](const std::stop_token& stop) { (this->*serve)(*on, stop); });
    };
    start(&Tuner::TuneOn);
    for (int i = 0; i < VerifiersFor(pool.device()); ++i) start(&Tuner::VerifyOn);
  }
}

Tuner::~Tuner() { Stop(); }

void Tuner::Stop() {
  Close();
  threads_.clear();
  for (auto& [id, pool] : pools_) pool.EndIdleWorkers(absl::ZeroDuration());
}

void Tuner::Close() {
  const Lock lock(mutex_);
  is_closed_ = true;
  tunings_.Close(Stopping());
  verifications_.Close(Stopping());
  for (std::jthread& thread : threads_) thread.request_stop();
}

void Tuner::NoteChange() {
  ++changes_;
  changed_.notify_all();
}

void Tuner::AwaitChange(Lock& lock, const std::stop_token& stop, absl::Time due) {
  const absl::Duration wait = std::min(due - parts_.clock(), absl::Hours(1));
  changed_.wait_for(lock, stop, absl::ToChronoNanoseconds(wait),
                    [this, seen = changes_] { return changes_ != seen; });
}

Pending<Decision> Tuner::Tune(const Task& task, Purpose purpose, const SearchBudget& budget) {
  const Lock lock(mutex_);
  if (is_closed_) return Waiters<Decision>::Refused(Stopping());
  const auto job = tunings_.Ask(task, purpose, /*waits=*/true, parts_.clock());
  NoteChange();
  if (!job.ok()) return Waiters<Decision>::Refused(job.status());
  if (budget.is_stated()) (*job)->budget = budget;
  return (*job)->waiters.Join();
}

SearchProgress Tuner::ProgressOf(const Key& key) const {
  const Lock lock(mutex_);
  for (const auto& job : tunings_.jobs()) {
    if (job.progress.most_trials > 0 && job.task.key == key) return job.progress;
  }
  return {};
}

absl::Status Tuner::TuneLater(const Task& task, Purpose purpose) {
  SKUD_RETURN_IF_ERROR(CheckAffordable(task, options_));
  const Lock lock(mutex_);
  if (is_closed_) return Stopping();
  SKUD_ASSIGN_OR_RETURN(const auto* job,
                        tunings_.Ask(task, purpose, /*waits=*/false, parts_.clock()));
  NoteChange();
  return job->state == JobState::kCancelled ? CancelledByHand() : absl::OkStatus();
}

bool Tuner::IsHeldElsewhere(const Task& task) const {
  const Lock lock(mutex_);
  return tunings_.IsHeld(task.key);
}

Pending<Trial> Tuner::Verify(const Task& task, const Candidate& candidate, Coverage coverage) {
  const Lock lock(mutex_);
  if (is_closed_) return Waiters<Trial>::Refused(Stopping());
  NoteChange();
  return verifications_.Ask(task, candidate, parts_.clock(), coverage);
}

void Tuner::Overrule(const std::function<bool(const Key&)>& is_changed) {
  const Lock lock(mutex_);
  tunings_.Overrule(is_changed);
}

void Tuner::Retire(const std::string& name, const Op* current) {
  const Lock lock(mutex_);
  tunings_.Retire(
      [&](const Task& task) { return task.key.op_name == name && task.call.op.get() != current; });
}

bool Tuner::Cancel(uint64_t id) {
  const Lock lock(mutex_);
  return tunings_.Cancel(id, parts_.clock()) || verifications_.Cancel(id);
}

void Tuner::DoUpkeep() {
  for (auto& [id, pool] : pools_) pool.EndIdleWorkers(options_.idle_timeout);
  const Lock lock(mutex_);
  const auto is_due = [now = parts_.clock()](const TuningQueue::Job& job) {
    return job.state != JobState::kRunning && job.due <= now;
  };
  const bool is_any_due = std::ranges::any_of(tunings_.jobs(), is_due);
  if (options_.is_idle_unless_awaited) {
    tunings_.set_free_cores(is_any_due
                                ? load_.FreeCores(ReadFile("/proc/stat", 1 << 22).value_or(""),
                                                  parts_.clock(), QuotaUsed())
                                : 0);
  }
  if (is_any_due) NoteChange();
}

std::vector<JobInfo> Tuner::Jobs(
    const std::function<bool(JobState, absl::Duration)>& is_wanted) const {
  const Lock lock(mutex_);
  const absl::Time now = parts_.clock();
  std::vector<JobInfo> all;
  const auto add = [&](JobKind kind, const auto& job, const std::string& note) {
    if (!is_wanted(job.state, now - job.since)) return;
    all.push_back({job.id, kind, job.state, now - job.since, ToString(job.task.call.problem),
                   DeviceOf(job), job.waiters.count(), note});
  };
  for (const auto& job : verifications_.jobs())
    add(JobKind::kVerification, job, job.variant.name());
  for (const auto& job : tunings_.jobs()) {
    const auto [trials, most_trials, best_us] = job.progress;
    add(JobKind::kTuning, job,
        most_trials > 0
            ? absl::StrCat("trial ", trials, " of ", most_trials, ", best ", FormatTime(best_us))
            : job.note);
  }
  return all;
}

Tuner::Counts Tuner::counts() const {
  Counts counts;
  {
    const Lock lock(mutex_);
    for (const auto& job : tunings_.jobs()) ++counts.tunings[job.state];
    counts.verifications = std::ssize(verifications_.jobs());
  }
  counts.finished = finished_;
  for (auto& [id, pool] : pools_) {
    const WorkerPool::Record record = pool.Note();
    counts.workers += record.workers;
    counts.workers_lost += record.workers_lost;
    for (const auto& [outcome, count] : record.rejections) counts.rejections[outcome] += count;
    if (!record.hardware_error.empty()) counts.hardware_errors[id] = record.hardware_error;
  }
  return counts;
}

void Tuner::TuneOn(WorkerPool& pool, const std::stop_token& stop) {
  Lock lock(mutex_);
  while (!stop.stop_requested()) {
    if (TuningQueue::Job* const job = tunings_.Start(pool.device(), parts_.clock())) {
      Run(*job, pool, lock);
    } else {
      AwaitChange(lock, stop, tunings_.NextDue(pool.device()));
    }
  }
}

// A job that cuts into a long one keeps that one's claim alive too.
void Tuner::Run(TuningQueue::Job& job, WorkerPool& pool, Lock& lock, const Progress& of_long_job) {
  Assignment assignment{
      job.task, job.purpose, job.unpublished, {BytesForTuning(options_), job.stop.get_token()}};
  assignment.context.is_awaited = job.waiters.count() > 0;
  assignment.context.is_idle = job.is_idle =
      options_.is_idle_unless_awaited && job.waiters.count() == 0;
  if (of_long_job) assignment.context.progress = of_long_job;
  assignment.context.pause = [&] {
    Lock again(mutex_);
    while (auto* const small =
               of_long_job ? nullptr : tunings_.Start(pool.device(), parts_.clock(), &job))
      Run(*small, pool, again, assignment.context.progress);
    return job.waiters.count() > 0;
  };
  assignment.observer = {[&] {
                           const Lock again(mutex_);
                           return job.budget;
                         },
                         [&](const SearchProgress& progress) {
                           const Lock again(mutex_);
                           job.progress = progress;
                         }};
  const auto on_raced = [this](absl::Duration took) {
    parts_.on_raced(took);
    ++finished_;
  };
  lock.unlock();
  Attempt attempt = MakeAttempt(
      assignment,
      {{pool, options_, parts_.catalog, parts_.binaries}, parts_.store, parts_.peers, on_raced});
  lock.lock();
  tunings_.Finish(job, std::move(attempt), parts_.clock());
  NoteChange();  // Another device may have to take it up.
}

void Tuner::VerifyOn(WorkerPool& pool, const std::stop_token& stop) {
  const auto verify = [&](const VerificationQueue::Job& job) -> absl::StatusOr<Trial> {
    const DeviceGate::Use use(pool.gate());
    TrialRunner runner({pool, options_, parts_.catalog, parts_.binaries},
                       {BytesForSmallJobs(options_), job.stop.get_token()});
    SKUD_ASSIGN_OR_RETURN(Trial trial,
                          job.coverage == Coverage::kExactShape
                              ? VerifyExactly(job.task, job.variant, runner)
                              : VerifyVariant(job.task, job.variant, parts_.catalog, runner));
    if (trial.outcome != Outcome::kTimed)
      SKUD_RETURN_IF_ERROR(Reject(job.task, trial, parts_.catalog, parts_.store));
    return trial;
  };
  Lock lock(mutex_);
  while (!stop.stop_requested()) {
    VerificationQueue::Job* const job = verifications_.Start(pool.device(), parts_.clock());
    if (job == nullptr) {
      AwaitChange(lock, stop, absl::InfiniteFuture());
      continue;
    }
    lock.unlock();
    absl::StatusOr<Trial> trial = verify(*job);
    lock.lock();
    verifications_.Finish(*job, std::move(trial));
  }
}

}  // namespace skud
