#include "tuner/worker/device_gate.h"

#include <utility>

namespace skud {

DeviceGate::Use::Use(DeviceGate& gate) : gate_(gate) {
  std::unique_lock lock(gate.mutex_);
  gate.changed_.wait_for(lock, kCourtesy, [&] { return !gate.is_reserved_; });
  gate.is_reserved_ = false;
  ++gate.users_;
  gate.changed_.notify_all();
}

DeviceGate::Use::~Use() {
  const std::lock_guard lock(gate_.mutex_);
  if (--gate_.users_ == 0) gate_.changed_.notify_all();
}

bool DeviceGate::BeginSample(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto is_quiet = [&] { return users_ == 0; };
  if (!changed_.wait_for(lock, stop, kCourtesy, is_quiet)) {
    // Users that overlap leave no gap, so new ones are asked to wait. A long one outlasts that.
    is_reserved_ = true;
    if (!changed_.wait_for(lock, stop, kCourtesy, is_quiet)) {
      is_reserved_ = false;
      changed_.notify_all();
      if (!changed_.wait_for(lock, stop, 8 * kCourtesy, is_quiet)) return false;
    }
  }
  is_reserved_ = true;
  return true;
}

bool DeviceGate::EndSample() {
  const std::lock_guard lock(mutex_);
  changed_.notify_all();
  return std::exchange(is_reserved_, false);
}

}  // namespace skud
