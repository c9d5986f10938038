#include "server/execute/device_pool.h"

#include <vector>

#include "absl/cleanup/cleanup.h"
#include "core/base/status.h"
#include "runtime/devices.h"
#include "server/execute/device_host.h"

namespace skud {

absl::StatusOr<std::shared_ptr<Runner>> DevicePool::Open(const DeviceInfo& info) {
  std::unique_lock lock(mutex_);
  if (std::shared_ptr<Runner> device = alive_[info.id].lock()) return device;
  lock.unlock();
  std::shared_ptr<Runner> device;
  if (info.is_gpu()) {
    SKUD_ASSIGN_OR_RETURN(device, OpenGpuInChild(info.uuid));
  } else {
    SKUD_ASSIGN_OR_RETURN(device, OpenDevice(info));
  }
  lock.lock();
  alive_[info.id] = device;
  return device;
}

absl::Status DevicePool::Use(const DeviceInfo& info, const Caller& caller,
                             const std::function<absl::Status(Runner&)>& work) {
  const std::string& turn = info.is_gpu() ? info.id : caller.session;
  while (!turn.empty()) {
    std::unique_lock lock(mutex_);
    if (turn_ended_.wait_for(lock, std::chrono::milliseconds(20),
                             [&] { return taken_.insert(turn).second; }))
      break;
    lock.unlock();
    SKUD_RETURN_IF_ERROR(caller.check());
  }
  const absl::Cleanup end_turn = [&] {
    const std::lock_guard lock(mutex_);
    if (taken_.erase(turn) > 0) turn_ended_.notify_all();
  };
  const DeviceGate::Use use(tuner_.GateOf(info));
  SKUD_ASSIGN_OR_RETURN(const std::shared_ptr<Runner> device, Open(info));
  absl::Status status = work(*device);
  const std::lock_guard lock(mutex_);
  open_[info.id] = {device, std::chrono::steady_clock::now()};
  if (absl::IsDataLoss(status)) health_.Update(InContext(info.id, status));
  return status;
}

void DevicePool::CloseUnusedFor(absl::Duration idle) {
  std::vector<std::shared_ptr<Runner>> closing;  // Destroying a context is slow: do it unlocked.
  const auto cutoff = std::chrono::steady_clock::now() - absl::ToChronoMilliseconds(idle);
  const std::lock_guard lock(mutex_);
  for (auto& [id, entry] : open_) {
    if (entry.last_used < cutoff) closing.push_back(std::move(entry.device));
  }
  std::erase_if(open_, [](const auto& entry) { return entry.second.device == nullptr; });
}

int DevicePool::open_count() const {
  const std::lock_guard lock(mutex_);
  return static_cast<int>(open_.size());
}

absl::Status DevicePool::health() const {
  const std::lock_guard lock(mutex_);
  return health_;
}

}  // namespace skud
