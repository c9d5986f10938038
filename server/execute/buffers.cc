#include "server/execute/buffers.h"

#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace skud {

std::shared_ptr<Buffers::Account> Buffers::AccountOf(const std::string& session) {
  const std::lock_guard lock(mutex_);
  const auto found = sessions_.find(session);
  return found != sessions_.end() ? found->second.account : std::make_shared<Account>();
}

absl::StatusOr<std::shared_ptr<DeviceBuffer>> Buffers::Reserve(
    const std::shared_ptr<Account>& account, const DeviceInfo& device, int64_t bytes) {
  if (bytes < 0) return Invalid("a size of ", bytes, " bytes is negative");
  const auto charge = [this, account, &device](int64_t amount) {
    (*account)[device.id] += amount;
    everyone_[device.id] += amount;
  };
  {
    const std::lock_guard lock(mutex_);
    const int64_t own = QuotaOn(device) - (*account)[device.id];
    const int64_t all = device.memory_bytes / 4 * 3 - everyone_[device.id];
    if (bytes > std::min(own, all)) {
      return absl::ResourceExhaustedError(absl::StrCat(
          FormatBytes(bytes), " is more than the ", FormatBytes(std::min(own, all)),
          own < all ? " left of this client's quota on " : " left for buffers on ", device.id));
    }
    charge(bytes);
  }
  return std::shared_ptr<DeviceBuffer>(new DeviceBuffer{&device, bytes},
                                       [this, charge, bytes](DeviceBuffer* freed) {
                                         delete freed;
                                         const std::lock_guard lock(mutex_);
                                         charge(-bytes);
                                       });
}

absl::Status Buffers::Allocate(DeviceBuffer& buffer, const Check& check) {
  return pool_.Use(*buffer.device, {.check = check}, [&](Runner& opened) -> absl::Status {
    SKUD_ASSIGN_OR_RETURN(buffer.memory, opened.Allocate(buffer.bytes));
    return opened.Fill(buffer.memory.get(), 0, buffer.bytes);
  });
}

absl::StatusOr<std::string> Buffers::BeginSession(std::function<void()> hang_up) {
  std::string session = RandomToken();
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
                                         int64_t bytes, const Check& check) {
  std::unique_lock lock(mutex_);
  SKUD_ASSIGN_OR_RETURN(const Session* const asker, FindSession(session));
  if (asker->buffers.size() >= kMaxBuffersPerSession) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the limit of ", kMaxBuffersPerSession, " buffers is reached"));
  }
  const std::shared_ptr<Account> account = asker->account;
  lock.unlock();
  SKUD_ASSIGN_OR_RETURN(const std::shared_ptr<DeviceBuffer> buffer,
                        Reserve(account, device, bytes));
  SKUD_RETURN_IF_ERROR(Allocate(*buffer, check));

  const std::lock_guard again(mutex_);
  SKUD_ASSIGN_OR_RETURN(Session* const owner, FindSession(session));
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
  for (const auto& [device, bytes] : everyone_) total += bytes;
  return total;
}

}  // namespace skud
