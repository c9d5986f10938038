#pragma once

#include <condition_variable>
#include <mutex>

namespace skud {

// Gives a device to one user at a time, so that timing runs alone. Execute goes first, though not
// for so long that a busy daemon could never finish a tuning.
class DeviceGate {
 public:
  enum class User : unsigned char { kExecute, kTiming };

  // Waits for the device, and holds it until the end of the scope.
  class Turn {
   public:
    Turn(DeviceGate& gate, User user);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    DeviceGate& gate_;
  };

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool taken_ = false;
  int waiting_executes_ = 0;
  bool timing_is_overdue_ = false;
};

}  // namespace skud
