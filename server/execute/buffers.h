#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "server/execute/device_pool.h"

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

  // The bytes that one client holds, by device.
  using Account = std::map<std::string, int64_t>;

  // Its error ends a wait for the device.
  using Check = std::function<absl::Status()>;

  Buffers(DevicePool& pool, std::optional<int64_t> quota_bytes)
      : pool_(pool), quota_bytes_(quota_bytes) {}

  // Unless it was given, half of the device's memory.
  int64_t QuotaOn(const DeviceInfo& device) const {
    return quota_bytes_.value_or(device.memory_bytes / 2);
  }

  // The session's, or a new one for a call that has none.
  std::shared_ptr<Account> AccountOf(const std::string& session);

  // A buffer that is counted, but has no memory until Allocate gives it zeros. ResourceExhausted
  // past the client's quota, or if a device's buffers would take over 3/4 of its memory. It must
  // not outlive this object.
  absl::StatusOr<std::shared_ptr<DeviceBuffer>> Reserve(const std::shared_ptr<Account>& account,
                                                        const DeviceInfo& device, int64_t bytes);
  absl::Status Allocate(DeviceBuffer& buffer, const Check& check);

  // `hang_up` asks the session's owner to end it. It is not called after EndSession.
  absl::StatusOr<std::string> BeginSession(std::function<void()> hang_up);
  void EndSession(const std::string& session);
  void HangUpAll();

  // NotFound if the session is gone; InvalidArgument if it has no such buffer.
  absl::StatusOr<uint64_t> Create(const std::string& session, const DeviceInfo& device,
                                  int64_t bytes, const Check& check = absl::OkStatus);
  absl::StatusOr<std::shared_ptr<DeviceBuffer>> Find(const std::string& session, uint64_t id);
  absl::Status Release(const std::string& session, uint64_t id);

  int64_t total_bytes() const;

 private:
  struct Session {
    std::function<void()> hang_up;
    std::shared_ptr<Account> account = std::make_shared<Account>();
    std::map<uint64_t, std::shared_ptr<DeviceBuffer>> buffers;
  };

  absl::StatusOr<Session*> FindSession(const std::string& session);

  DevicePool& pool_;
  const std::optional<int64_t> quota_bytes_;
  // It guards the accounts too. No buffer may be freed under it, since that takes it.
  mutable std::mutex mutex_;
  Account everyone_;
  std::map<std::string, Session> sessions_;
  uint64_t last_id_ = 0;
};

}  // namespace skud
