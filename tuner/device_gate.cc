#include "tuner/device_gate.h"

#include <chrono>

namespace skud {
namespace {

constexpr std::chrono::milliseconds kTimingPatience(50);

}  // namespace

DeviceGate::Turn::Turn(DeviceGate& gate, User user) : gate_(gate) {
  std::unique_lock lock(gate.mutex_);
  if (user == User::kExecute) {
    ++gate.waiting_executes_;
    gate.changed_.wait(lock, [&] { return !gate.taken_ && !gate.timing_is_overdue_; });
    --gate.waiting_executes_;
  } else if (!gate.changed_.wait_for(lock, kTimingPatience,
                                     [&] { return !gate.taken_ && gate.waiting_executes_ == 0; })) {
    gate.timing_is_overdue_ = true;
    gate.changed_.wait(lock, [&] { return !gate.taken_; });
    gate.timing_is_overdue_ = false;
  }
  gate.taken_ = true;
}

DeviceGate::Turn::~Turn() {
  const std::lock_guard lock(gate_.mutex_);
  gate_.taken_ = false;
  gate_.changed_.notify_all();
}

}  // namespace skud
