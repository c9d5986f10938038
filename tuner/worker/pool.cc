#include "tuner/worker/pool.h"

#include "core/base/status.h"

namespace skud {

absl::StatusOr<WorkerPool::Worker> WorkerPool::Acquire(bool fresh,
                                                       const std::optional<std::string>& cublas,
                                                       bool is_idle) {
  // A new one takes the place of any that are kept, so that a device has no more than its jobs.
  while (Worker kept = TakeLast(is_idle)) {
    if (!fresh && (!cublas || *cublas == kept->cublas())) return kept;
  }
  std::vector<std::string> arguments;
  if (!binary_folder_.empty()) arguments = {"--binaries", binary_folder_};
  SKUD_ASSIGN_OR_RETURN(std::unique_ptr<WorkerProcess> started,
                        WorkerProcess::Start(arguments, cublas.value_or(""), is_idle));
  Note([](Record& record) { ++record.workers; });
  return Worker(started.release(), [this](WorkerProcess* worker) {
    delete worker;
    Note([](Record& record) { --record.workers; });
  });
}

WorkerPool::Worker WorkerPool::TakeLast(bool is_idle) {
  const std::lock_guard lock(mutex_);
  for (size_t i = idle_.size(); i-- > 0;) {
    if (idle_[i].first->has_idle_priority() != is_idle) continue;
    Worker worker = std::move(idle_[i].first);
    idle_.erase(idle_.begin() + static_cast<ptrdiff_t>(i));
    return worker;
  }
  return nullptr;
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
