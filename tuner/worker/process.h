#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/file.h"
#include "tuner/worker/watchdog.h"

namespace skud {

namespace worker {
class Reply;
class Request;
}  // namespace worker

// How a request to a worker ended. After any end but kAnswered the worker is of no more use.
struct Exchange {
  enum class End : uint8_t {
    kAnswered,
    kCancelled,
    kFaulted,  // It crashed, or a kernel cost it its CUDA context.
    kCandidateOverdue,
    kSettingUpOverdue,
    kHardwareError,
    kInterrupted,  // Someone killed, stopped or starved it.
  };

  End end = End::kAnswered;
  std::string why;                           // Unless it was answered.
  absl::Duration spent;                      // As the watchdog counts time.
  Activity activity = Activity::kSettingUp;  // If it died, what it was doing.
};

// A child that runs this same executable as `skud worker`. One that tunes dies with the thread that
// started it.
class WorkerProcess {
 public:
  static absl::StatusOr<std::unique_ptr<WorkerProcess>> Start(
      const std::vector<std::string>& arguments, const std::string& cublas = "",
      bool is_idle = false);

  WorkerProcess() = default;
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();  // Kills it.

  // It never blocks on the worker. `on_progress` is called whenever that has been seen at work.
  Exchange Ask(const worker::Request& request, worker::Reply& reply, Watchdog::Limits limits,
               const std::stop_token& stop, const std::function<void()>& on_progress);

  // The file that it was told to use with --cublas, if any.
  const std::string& cublas() const { return cublas_; }

  bool has_idle_priority() const { return has_idle_priority_; }

  // For a worker that speaks another protocol.
  int socket() const { return socket_.get(); }

 private:
  bool Transfer(absl::string_view& unsent, std::string& received) const;
  Exchange Reap();

  pid_t pid_ = 0;
  Descriptor socket_;
  Heartbeat* heartbeat_ = nullptr;
  TemporaryFolder folder_;
  std::string cublas_;
  bool has_idle_priority_ = false;
};

// Whether a worker that is started now ends by itself before it can answer.
bool WorkersAreBroken();

}  // namespace skud
