#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "runtime/device.h"
#include "tuner/schedule/tuner.h"

namespace skud {

// The daemon's own handles on its devices, for Execute and buffers. Each is opened when it is first
// needed and closed when it is idle, so an idle daemon holds no GPU memory. Thread-safe.
class DevicePool {
 public:
  explicit DevicePool(Tuner& tuner) : tuner_(tuner) {}

  struct Caller {
    std::string session;  // Empty unless it works on a session's buffers.
    std::function<absl::Status()> check = absl::OkStatus;  // Its error ends the wait for a turn.
  };

  // Calls `work` in the caller's turn. All take turns on a GPU. On the CPU, only those of one
  // session do.
  absl::Status Use(const DeviceInfo& info, const Caller& caller,
                   const std::function<absl::Status(Runner&)>& work);

  void CloseUnusedFor(absl::Duration idle);
  int open_count() const;

  // Not OK once a CUDA context is lost. Its buffers are gone, and only a restart tells
  // every client so.
  absl::Status health() const;

 private:
  struct Entry {
    std::shared_ptr<Runner> device;
    std::chrono::steady_clock::time_point last_used;
  };

  absl::StatusOr<std::shared_ptr<Runner>> Open(const DeviceInfo& info);

  Tuner& tuner_;
  mutable std::mutex mutex_;
  std::map<std::string, Entry> open_;
  std::map<std::string, std::weak_ptr<Runner>> alive_;  // A buffer keeps a closed GPU so.
  std::condition_variable turn_ended_;
  std::set<std::string> taken_;  // Devices and sessions.
  absl::Status health_;
};

}  // namespace skud
