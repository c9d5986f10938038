#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <string>

#include "absl/time/time.h"
#include "core/base/status.h"

// What all the daemon's work on its devices has in common.

namespace skud {

// Both are numbered as in skud.v1.
enum class JobKind : uint8_t { kTuning = 1, kVerification, kExecute, kSelfTest };
enum class JobState : uint8_t {
  kQueued = 1,
  kRunning,
  kHeld,       // Another node is tuning its key.
  kResting,    // It failed or was disturbed, and will be tried again.
  kCancelled,  // It stays so until someone waits for it.
};

// For people to see.
struct JobInfo {
  uint64_t id;
  JobKind kind;
  JobState state;
  absl::Duration age;  // In that state.
  std::string problem;
  std::string device;
  int waiters;
  std::string note;
};

inline uint64_t NewJobId() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

inline absl::Status CancelledByHand() {
  return absl::AbortedError("it was cancelled with skuctl queue");
}

inline absl::Status Stopping() { return absl::UnavailableError("the daemon is stopping"); }

// A job's result to come. Whoever holds it counts as waiting for the job.
template <typename T>
using Pending = std::shared_ptr<const std::shared_future<absl::StatusOr<T>>>;

// `check` is polled meanwhile. Its error ends the wait, though not the job.
template <typename T>
absl::StatusOr<T> Await(const Pending<T>& pending, const std::function<absl::Status()>& check) {
  while (pending->wait_for(std::chrono::milliseconds(20)) != std::future_status::ready)
    SKUD_RETURN_IF_ERROR(check());
  return pending->get();
}

// Those who wait for one job. Not thread-safe, though they may leave at any time.
template <typename T>
class Waiters {
 public:
  // For a job that ends before it begins.
  static Pending<T> Refused(const absl::Status& why) {
    Waiters waiters;
    Pending<T> pending = waiters.Join();
    waiters.Tell(why);
    return pending;
  }

  Pending<T> Join() const { return pending_; }
  int count() const { return static_cast<int>(pending_.use_count()) - 1; }

  // Any who join after this wait for the next result.
  void Tell(absl::StatusOr<T> result) {
    promise_.set_value(std::move(result));
    *this = {};
  }

 private:
  std::promise<absl::StatusOr<T>> promise_;
  Pending<T> pending_ =
      std::make_shared<std::shared_future<absl::StatusOr<T>>>(promise_.get_future());
};

}  // namespace skud
