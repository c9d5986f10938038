#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "tuner/schedule/host_load.h"
#include "tuner/schedule/tuning_queue.h"
#include "tuner/schedule/verification_queue.h"

namespace skud {

// The threads that work through the two queues. Each device has one that tunes, and others that
// verify, so no default ever waits for a tuning. Thread-safe.
class Tuner {
 public:
  struct Counts {
    std::map<JobState, int64_t> tunings;
    int64_t verifications = 0;
    int64_t finished = 0;  // Races run to their end.
    int64_t workers = 0;
    int64_t workers_lost = 0;
    std::map<Outcome, int64_t> rejections;
    std::map<std::string, std::string> hardware_errors;  // By device.
  };

  // The references must outlive it.
  struct Parts {
    const Catalog& catalog;
    Store& store;
    Peers& peers;
    BinaryCache& binaries;
    Clock clock;
    std::function<void(absl::Duration)> on_raced;  // Called from any thread.
  };

  Tuner(const std::vector<DeviceInfo>& devices, const TunerOptions& options, Parts parts);
  ~Tuner();

  // All who ask for one key share one tuning. The decision is in the store before anyone has it.
  // ResourceExhausted if it is over a budget or the queue is full; Aborted if it was cancelled, or
  // its workers kept being lost. The last budget that was stated holds.
  Pending<Decision> Tune(const Task& task, Purpose purpose, const SearchBudget& budget = {});

  SearchProgress ProgressOf(const Key& key) const;

  // The same for a caller who does not wait. It says why the key will not be tuned, if so.
  absl::Status TuneLater(const Task& task, Purpose purpose);

  // Whether the task's tuning, when last attempted, was in another node's hands.
  bool IsHeldElsewhere(const Task& task) const;

  // All who ask for one variant of one group share one verification. A failure that condemns the
  // variant is in the store before anyone has it.
  Pending<Trial> Verify(const Task& task, const Candidate& candidate,
                        Coverage coverage = Coverage::kKey);

  // As TuningQueue's. Call it after the change, with no other write between.
  void Overrule(const std::function<bool(const Key&)>& is_changed);

  // Cancels the tunings of ops of that name, but for those of the `current` one.
  void Retire(const std::string& name, const Op* current);

  // False if there is no such job.
  bool Cancel(uint64_t id);

  // Those for which `is_wanted(state, age)`.
  std::vector<JobInfo> Jobs(const std::function<bool(JobState, absl::Duration)>& is_wanted) const;
  Counts counts() const;

  DeviceGate& GateOf(const DeviceInfo& device) { return pools_.at(device.id).gate(); }

  // Ends the workers that have been idle too long, and looks at the clock afresh.
  void DoUpkeep();

  // Fails all that is queued or asked from now on, and asks what is running to stop.
  void Close();

  // The same, and it waits for that and ends the workers.
  void Stop();

 private:
  using Lock = std::unique_lock<std::mutex>;

  void TuneOn(WorkerPool& pool, const std::stop_token& stop);
  void VerifyOn(WorkerPool& pool, const std::stop_token& stop);
  void Run(TuningQueue::Job& job, WorkerPool& pool, Lock& lock, const Progress& of_long_job = {});
  void AwaitChange(Lock& lock, const std::stop_token& stop, absl::Time due);
  void NoteChange();

  const TunerOptions options_;
  const Parts parts_;
  mutable std::map<std::string, WorkerPool> pools_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  uint64_t changes_ = 0;
  bool is_closed_ = false;
  TuningQueue tunings_{options_.retry_delay};
  HostLoad load_;
  VerificationQueue verifications_;
  std::atomic<int64_t> finished_ = 0;

  std::vector<std::jthread> threads_;
};

}  // namespace skud
