#pragma once

#include <chrono>
#include <condition_variable>
#include <future>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "tuner/tuning.h"

namespace skud {

// The queue of tunings and verifications, and for each device a thread that takes those of its
// model and drives its worker. Verifications come first, then tunings that someone waits for. A key
// that another node is tuning is looked at again from time to time, while the rest go ahead.
// Thread-safe.
class Tuner {
 public:
  static constexpr size_t kMaxQueued = 4096;

  struct Counts {
    int64_t queued = 0;
    int64_t running = 0;
    int64_t finished = 0;  // Races run to their end.
    Lab::Counts labs;      // Summed over the devices.
  };

  // The references must outlive it.
  struct Parts {
    const Catalog& catalog;
    Store& store;
    Peers& peers;
    BinaryCache& binaries;
    std::function<void(absl::Duration)> on_raced;  // Called from any thread.
  };

  Tuner(const std::vector<DeviceInfo>& devices, const TunerOptions& options, Parts parts);
  ~Tuner();

  // All who ask for one key share one tuning. The decision is in the store before anyone has it.
  std::shared_future<absl::StatusOr<Decision>> Tune(const Task& task, Urgency urgency);

  // Whether the task's tuning, when last attempted, was in another node's hands.
  bool IsHeldElsewhere(const Task& task) const;

  // All who ask for one variant of one group share one verification. A failure that condemns the
  // variant is in the store before anyone has it.
  std::shared_future<absl::StatusOr<Trial>> Verify(const Task& task, const Candidate& candidate);

  DeviceGate& GateOf(const DeviceInfo& device) { return gates_.at(device.id); }
  Counts counts() const;

  // Ends the workers, and fails all that is queued or asked from now on.
  void Stop();

 private:
  using Clock = std::chrono::steady_clock;

  template <typename Result>
  struct Job {
    std::string id;
    bool running = false;
    std::promise<absl::StatusOr<Result>> promise;
    std::shared_future<absl::StatusOr<Result>> future = promise.get_future().share();
  };

  struct VerificationJob : Job<Trial> {
    Task task;
    std::string variant;
  };

  struct TuningJob : Job<Decision> {
    Tuning tuning;
    Urgency urgency;
    Clock::time_point not_before;
    int retries = 0;
    int times_held = 0;  // Attempts that found it in another node's hands.
  };
  using Tunings = std::list<TuningJob>;

  void Serve(const DeviceInfo& device, const std::stop_token& stop);
  Tunings::iterator NextTuning(const DeviceInfo& device, Clock::time_point& wake);
  bool RunVerifications(const DeviceInfo& device, Lab& lab);
  void Finish(Tunings::iterator job, absl::StatusOr<Decision> result);

  const TunerOptions options_;
  const Parts parts_;
  std::map<std::string, DeviceGate> gates_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  uint64_t changes_ = 0;
  bool stopped_ = false;
  Tunings tunings_;
  std::list<VerificationJob> verifications_;
  int64_t finished_ = 0;
  std::map<std::string, Lab::Counts> labs_;  // By device.

  std::vector<std::jthread> threads_;
};

}  // namespace skud
