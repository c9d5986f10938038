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

#include "core/store.h"
#include "tuner/lab.h"

namespace skud {

// The queue of tunings and verifications, and for each device a thread that takes those of its
// model and drives its worker. Verifications come first, then tunings that someone waits for.
// Thread-safe.
class Tuner {
 public:
  static constexpr size_t kMaxQueued = 4096;

  enum class Urgency : uint8_t {
    kLater,       // After the retry delay: to measure a provisional winner again.
    kBackground,  // No one waits.
    kWaited,
    kForced,  // Someone waits, and wants a new measurement even if there is a decision.
  };

  struct Counts {
    int64_t queued = 0;
    int64_t running = 0;
    int64_t finished = 0;  // Races run to a decision.
    int64_t workers = 0;
    int64_t workers_lost = 0;
  };

  // The references must outlive it.
  Tuner(const std::vector<DeviceInfo>& devices, TunerOptions options, const Catalog& catalog,
        Store& store, BinaryCache& binaries);
  ~Tuner();

  // All who ask for one key share one tuning. The decision is in the store before anyone has it.
  std::shared_future<absl::StatusOr<Decision>> Tune(const Task& task, Urgency urgency);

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
    Task task;
    std::string variant;
    Urgency urgency = Urgency::kWaited;
    Clock::time_point not_before;
    int retries = 0;
    bool running = false;
    std::promise<absl::StatusOr<Result>> promise;
    std::shared_future<absl::StatusOr<Result>> future = promise.get_future().share();
  };
  using Tunings = std::list<Job<Decision>>;

  void Serve(const DeviceInfo& device, const std::stop_token& stop);
  Tunings::iterator NextTuning(const DeviceInfo& device, Clock::time_point& wake);
  bool RunVerifications(const DeviceInfo& device, Lab& lab);
  absl::StatusOr<Decision> RunTuning(const Task& task, Urgency urgency, const DeviceInfo& device,
                                     Lab& lab, const std::stop_token& stop);
  void Finish(Tunings::iterator job, absl::StatusOr<Decision> result);

  const TunerOptions options_;
  const Catalog& catalog_;
  Store& store_;
  BinaryCache& binaries_;
  std::map<std::string, DeviceGate> gates_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  uint64_t changes_ = 0;
  bool stopped_ = false;
  Tunings tunings_;
  std::list<Job<Trial>> verifications_;
  int64_t finished_ = 0;
  std::map<std::string, std::pair<bool, int64_t>> workers_;  // By device: alive, and how many lost.

  std::vector<std::jthread> threads_;
};

}  // namespace skud
