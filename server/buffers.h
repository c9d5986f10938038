#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "server/device_pool.h"

namespace skud {

// Device memory that the daemon holds for a client. Whoever is using it keeps it alive.
struct DeviceBuffer {
  const DeviceInfo* device;
  int64_t bytes;
  Memory memory;
};

// The sessions and the buffers that they own. Thread-safe.
class Buffers {
 public:
  static constexpr size_t kMaxSessions = 1024;
  static constexpr size_t kMaxBuffersPerSession = 1 << 16;

  explicit Buffers(DevicePool& pool) : pool_(pool) {}

  // Zeroed, and no one's. ResourceExhausted if a device's buffers would take over 3/4 of its
  // memory. It must not outlive this object.
  absl::StatusOr<std::shared_ptr<DeviceBuffer>> Allocate(const DeviceInfo& device, int64_t bytes);

  // `hang_up` asks the session's owner to end it. It is not called after EndSession.
  absl::StatusOr<std::string> BeginSession(std::function<void()> hang_up);
  void EndSession(const std::string& session);
  void HangUpAll();

  // NotFound if the session is gone; InvalidArgument if it has no such buffer.
  absl::StatusOr<uint64_t> Create(const std::string& session, const DeviceInfo& device,
                                  int64_t bytes);
  absl::StatusOr<std::shared_ptr<DeviceBuffer>> Find(const std::string& session, uint64_t id);
  absl::Status Release(const std::string& session, uint64_t id);

  int64_t total_bytes() const;

 private:
  struct Session {
    std::function<void()> hang_up;
    std::map<uint64_t, std::shared_ptr<DeviceBuffer>> buffers;
  };

  absl::StatusOr<Session*> FindSession(const std::string& session);

  DevicePool& pool_;
  mutable std::mutex mutex_;  // No buffer may be freed under it, since that takes it.
  std::map<std::string, int64_t> bytes_by_device_;
  std::map<std::string, Session> sessions_;
  uint64_t last_id_ = 0;
};

}  // namespace skud
