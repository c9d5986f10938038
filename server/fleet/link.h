#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "core/base/status.h"
#include "db/fleet_store.h"

namespace skud {

// A node's one connection to the fleet, and the one thread that uses it. So nothing else ever waits
// on PostgreSQL for longer than it chooses to, and all that reads the fleet and then writes the
// node's store happens in one order. After an outage begins, calls fail at once, until the thread
// has connected again. Thread-safe.
class FleetLink {
 public:
  // Numbered as skud.v1.FleetState.
  enum class State : uint8_t { kOff = 1, kConnecting, kUp, kReadOnly, kDown };

  struct Options {
    std::string url;  // Empty for no fleet.
    absl::Duration timeout;
    absl::Duration poll_period;
  };

  // What the thread does of its own accord.
  struct Duties {
    // On connecting, and then every period.
    std::function<absl::Status(FleetStore&, const FleetStore::State&)> poll;
    // A short piece of background work, done between calls. False if there was none.
    std::function<absl::StatusOr<bool>(FleetStore&)> step;
  };

  FleetLink(Options options, Duties duties);
  ~FleetLink();

  // Finishes what is queued, unless the fleet is down, and hangs up.
  void Stop() { thread_ = {}; }

  // Runs `work` on the thread. Unavailable if the fleet is off or down; DeadlineExceeded after
  // `timeout`. The work may outlast the call, so it must own what it captures.
  template <typename Work>
  auto Call(absl::Duration timeout, Work work) {
    using Result = std::invoke_result_t<Work, FleetStore&>;
    const auto promise = std::make_shared<std::promise<Result>>();
    std::future<Result> future = promise->get_future();
    const Clock::time_point deadline = Clock::now() + absl::ToChronoMilliseconds(timeout);
    Post([promise, deadline, work = std::move(work)](const absl::StatusOr<FleetStore*>& fleet) {
      if (Clock::now() > deadline) {  // Its caller has gone.
        promise->set_value(TooSlow());
        return absl::OkStatus();
      }
      Result result = fleet.ok() ? work(**fleet) : fleet.status();
      absl::Status status = StatusOf(result);
      promise->set_value(std::move(result));
      return status;
    });
    return future.wait_until(deadline) == std::future_status::ready ? future.get() : TooSlow();
  }

  // The same with no wait. The job gets an error in place of the store if there is none, or
  // if too many are queued.
  using Job = std::function<absl::Status(const absl::StatusOr<FleetStore*>&)>;
  void Post(Job job);

  State state() const;
  absl::Status trouble() const;  // Why it is down.

 private:
  using Clock = std::chrono::steady_clock;

  static absl::Status TooSlow() {
    return absl::DeadlineExceededError("the fleet is slow to answer");
  }

  void Run(const std::stop_token& stop);
  absl::Status Poll();
  void Note(const absl::Status& status);
  void GoDown(const absl::Status& cause);

  const Options options_;
  const Duties duties_;

  // The thread's own.
  std::optional<FleetStore> fleet_;
  Clock::time_point next_poll_;
  absl::Status last_logged_;

  mutable std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<Job> jobs_;
  State state_;
  absl::Status trouble_;

  std::jthread thread_;
};

}  // namespace skud
