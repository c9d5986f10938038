#include "server/execute/runs.h"

namespace skud {

Runs::Run::Run(Runs& runs, std::string problem, std::string device, JobKind kind)
    : runs_(runs),
      info_{NewJobId(), kind, JobState::kQueued, {}, std::move(problem), std::move(device), 1},
      since_(runs.clock_()) {
  const std::lock_guard lock(runs.mutex_);
  place_ = runs.runs_.insert(runs.runs_.end(), this);
}

Runs::Run::~Run() {
  const std::lock_guard lock(runs_.mutex_);
  runs_.runs_.erase(place_);
}

void Runs::Run::NoteRunning() {
  const std::lock_guard lock(runs_.mutex_);
  info_.state = JobState::kRunning;
  since_ = runs_.clock_();
}

std::vector<JobInfo> Runs::Jobs() const {
  std::vector<JobInfo> jobs;
  const std::lock_guard lock(mutex_);
  for (const Run* run : runs_) jobs.emplace_back(run->info_).age = clock_() - run->since_;
  return jobs;
}

bool Runs::Cancel(uint64_t id) {
  const std::lock_guard lock(mutex_);
  for (Run* run : runs_) {
    if (run->info_.id == id) return run->is_cancelled_ = true;
  }
  return false;
}

}  // namespace skud
