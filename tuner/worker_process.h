#pragma once

#include <sys/types.h>

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "core/file.h"

namespace skud {

namespace worker {
class Reply;
class Request;
}  // namespace worker

// A child that runs this same executable as `skud worker`. It dies with the thread that started it.
class WorkerProcess {
 public:
  static absl::StatusOr<std::unique_ptr<WorkerProcess>> Start(
      const std::vector<std::string>& arguments);

  WorkerProcess(pid_t pid, Descriptor socket, TemporaryFolder folder)
      : pid_(pid), socket_(std::move(socket)), folder_(std::move(folder)) {}
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();  // Kills it.

  bool HasExited() const;

  // After any failure the worker is of no more use. DeadlineExceeded if it hung; DataLoss if it
  // crashed; Aborted if someone else killed it; Cancelled on `stop`.
  absl::Status Ask(const worker::Request& request, worker::Reply& reply, absl::Duration timeout,
                   const std::stop_token& stop);

 private:
  absl::Status Reap();

  pid_t pid_;
  Descriptor socket_;
  TemporaryFolder folder_;
};

}  // namespace skud
