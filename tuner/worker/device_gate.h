#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>

namespace skud {

// Lets timing have a device to itself, without letting it hold anyone up. Its users, which are
// Execute calls and verifications, go first. They wait for a sample for at most kCourtesy, and then
// go ahead and spoil it. Thread-safe, with one thread timing.
class DeviceGate {
 public:
  static constexpr std::chrono::milliseconds kCourtesy{50};

  // Counts as a user until the end of the scope.
  class Use {
   public:
    explicit Use(DeviceGate& gate);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();

   private:
    DeviceGate& gate_;
  };

  // Waits up to about half a second for the device to have no user. If it comes to that, a sample
  // has begun.
  bool BeginSample(const std::stop_token& stop);

  // Whether the sample had the device to itself.
  bool EndSample();

 private:
  std::mutex mutex_;
  std::condition_variable_any changed_;
  int users_ = 0;
  bool is_reserved_ = false;  // For a sample that is under way, or that has waited long enough.
};

}  // namespace skud
