#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "core/base/clock.h"
#include "core/plan/decision.h"
#include "core/plan/device_info.h"
#include "tuner/worker/device_gate.h"
#include "tuner/worker/process.h"

namespace skud {

// What the jobs on one device share: its idle workers, its gate and its record. Jobs that follow
// each other use one worker, and more are started only for jobs that overlap. Thread-safe.
class WorkerPool {
 public:
  // It is killed when it is dropped.
  using Worker = std::unique_ptr<WorkerProcess, std::function<void(WorkerProcess*)>>;

  struct Record {
    int64_t workers = 0;  // Alive now.
    int64_t workers_lost = 0;
    std::map<Outcome, int64_t> rejections;
    double best_bandwidth = 0;
    std::string hardware_error;  // The last.
  };

  WorkerPool(DeviceInfo device, std::string binary_folder, Clock clock)
      : device_(std::move(device)),
        binary_folder_(std::move(binary_folder)),
        clock_(std::move(clock)) {}

  const DeviceInfo& device() const { return device_; }
  DeviceGate& gate() { return gate_; }

  // The one that was idle last, unless it must be fresh, or have another cuBLASLt: that at a path,
  // or for an empty one the daemon's own. One that runs at idle priority can
  // never leave it, so those are kept apart. The thread must outlive it.
  absl::StatusOr<Worker> Acquire(bool fresh, const std::optional<std::string>& cublas = {},
                                 bool is_idle = false);
  void Keep(Worker worker);
  void EndIdleWorkers(absl::Duration idle);

  // Calls change(record), and gives the result.
  Record Note(const std::function<void(Record&)>& change = [](Record&) {});

 private:
  Worker TakeLast(bool is_idle);

  const DeviceInfo device_;
  const std::string binary_folder_;
  const Clock clock_;
  DeviceGate gate_;

  std::mutex mutex_;
  Record record_;
  std::vector<std::pair<Worker, absl::Time>> idle_;
};

}  // namespace skud
