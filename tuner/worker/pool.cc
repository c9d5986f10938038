#include "tuner/worker/pool.h"

#include "core/base/status.h"

namespace skud {

absl::StatusOr<WorkerPool::Worker> WorkerPool::Acquire(bool fresh,
                                                       const std::optional<std::string>& cublas) {
  if (const std::lock_guard lock(mutex_);
      !fresh && !idle_.empty() && (!cublas || *cublas == idle_.back().first->cublas())) {
    Worker worker = std::move(idle_.back().first);
    idle_.pop_back();
    return worker;
  }
  // The new one takes the place of any that are idle, so that a device has no more than its jobs.
  EndIdleWorkers(absl::ZeroDuration());
  std::vector<std::string> arguments;
  if (!binary_folder_.empty()) arguments = {"--binaries", binary_folder_};
  SKUD_ASSIGN_OR_RETURN(std::unique_ptr<WorkerProcess> started,
                        WorkerProcess::Start(arguments, cublas.value_or("")));
  Note([](Record& record) { ++record.workers; });
  return Worker(started.release(), [this](WorkerProcess* worker) {
    delete worker;
    Note([](Record& record) { --record.workers; });
  });
}

void WorkerPool::Keep(Worker worker) {
  const std::lock_guard lock(mutex_);
  idle_.emplace_back(std::move(worker), clock_());
}

void WorkerPool::EndIdleWorkers(absl::Duration idle) {
  std::vector<Worker> dismissed_after_the_lock;
  const std::lock_guard lock(mutex_);
  for (auto& [worker, since] : idle_) {
    if (clock_() - since >= idle) dismissed_after_the_lock.push_back(std::move(worker));
  }
  std::erase_if(idle_, [](const auto& entry) { return entry.first == nullptr; });
}

WorkerPool::Record WorkerPool::Note(const std::function<void(Record&)>& change) {
  const std::lock_guard lock(mutex_);
  change(record_);
  return record_;
}

}  // namespace skud
