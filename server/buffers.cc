#include "server/buffers.h"

#include <random>

#include "absl/strings/str_format.h"
#include "core/status.h"
#include "core/text.h"

namespace skud {

absl::StatusOr<std::shared_ptr<DeviceBuffer>> Buffers::Allocate(const DeviceInfo& device,
                                                                int64_t bytes) {
  if (bytes < 0) return Invalid("a size of ", bytes, " bytes is negative");
  {
    const std::lock_guard lock(mutex_);
    const int64_t left = device.memory_bytes / 4 * 3 - bytes_by_device_[device.id];
    if (bytes > left) {
      return absl::ResourceExhaustedError(absl::StrCat(FormatBytes(bytes), " is more than the ",
                                                       FormatBytes(left), " left for buffers on ",
                                                       device.id));
    }
    bytes_by_device_[device.id] += bytes;
  }
  std::shared_ptr<DeviceBuffer> buffer(new DeviceBuffer{&device, bytes},
                                       [this, &device, bytes](DeviceBuffer* freed) {
                                         delete freed;
                                         const std::lock_guard lock(mutex_);
                                         bytes_by_device_[device.id] -= bytes;
                                       });
  SKUD_RETURN_IF_ERROR(pool_.Use(device, [&](Device& opened) -> absl::Status {
    SKUD_ASSIGN_OR_RETURN(buffer->memory, opened.Allocate(bytes));
    return opened.Fill(buffer->memory.get(), 0, bytes);
  }));
  return buffer;
}

absl::StatusOr<std::string> Buffers::BeginSession(std::function<void()> hang_up) {
  std::random_device random;
  std::string session = absl::StrFormat("%08x%08x%08x%08x", random(), random(), random(), random());
  const std::lock_guard lock(mutex_);
  if (sessions_.size() >= kMaxSessions) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the limit of ", kMaxSessions, " sessions is reached"));
  }
  sessions_[session].hang_up = std::move(hang_up);
  return session;
}

void Buffers::EndSession(const std::string& session) {
  decltype(sessions_)::node_type ended;
  const std::lock_guard lock(mutex_);
  ended = sessions_.extract(session);
}

void Buffers::HangUpAll() {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, session] : sessions_) session.hang_up();
}

absl::StatusOr<Buffers::Session*> Buffers::FindSession(const std::string& session) {
  const auto found = sessions_.find(session);
  if (found == sessions_.end())
    return absl::NotFoundError("the session has ended, and its buffers with it");
  return &found->second;
}

absl::StatusOr<uint64_t> Buffers::Create(const std::string& session, const DeviceInfo& device,
                                         int64_t bytes) {
  SKUD_ASSIGN_OR_RETURN(const std::shared_ptr<DeviceBuffer> buffer, Allocate(device, bytes));
  const std::lock_guard lock(mutex_);
  SKUD_ASSIGN_OR_RETURN(Session* const owner, FindSession(session));
  if (owner->buffers.size() >= kMaxBuffersPerSession) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the limit of ", kMaxBuffersPerSession, " buffers is reached"));
  }
  owner->buffers[++last_id_] = buffer;
  return last_id_;
}

absl::StatusOr<std::shared_ptr<DeviceBuffer>> Buffers::Find(const std::string& session,
                                                            uint64_t id) {
  const std::lock_guard lock(mutex_);
  SKUD_ASSIGN_OR_RETURN(const Session* const owner, FindSession(session));
  const auto found = owner->buffers.find(id);
  if (found == owner->buffers.end()) return Invalid("this session has no buffer ", id);
  return found->second;
}

absl::Status Buffers::Release(const std::string& session, uint64_t id) {
  SKUD_ASSIGN_OR_RETURN(const std::shared_ptr<DeviceBuffer> freed_after_the_lock,
                        Find(session, id));
  const std::lock_guard lock(mutex_);
  SKUD_ASSIGN_OR_RETURN(Session* const owner, FindSession(session));
  owner->buffers.erase(id);
  return absl::OkStatus();
}

int64_t Buffers::total_bytes() const {
  const std::lock_guard lock(mutex_);
  int64_t total = 0;
  for (const auto& [device, bytes] : bytes_by_device_) total += bytes;
  return total;
}

}  // namespace skud
