#pragma once

#include <atomic>
#include <cstdint>
#include <ctime>
#include <functional>
#include <mutex>
#include <utility>

namespace skud {

// Lets long work on the CPU end early. Its threads ask between tasks, which costs a few
// nanoseconds. Thread-safe.
class Interrupt {
 public:
  // `is_unwanted` is called about every 10 ms, by one thread at a time.
  explicit Interrupt(std::function<bool()> is_unwanted) : is_unwanted_(std::move(is_unwanted)) {}

  bool IsRaised() {
    if (const int64_t now = NowMs(); now >= next_ms_ && !is_raised_) {
      const std::unique_lock lock(mutex_, std::try_to_lock);
      if (lock.owns_lock()) {
        next_ms_ = now + kPeriodMs;
        if (is_unwanted_()) is_raised_ = true;
      }
    }
    return is_raised_;
  }

 private:
  static constexpr int64_t kPeriodMs = 10;

  static int64_t NowMs() {
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
  }

  const std::function<bool()> is_unwanted_;
  std::mutex mutex_;
  std::atomic<int64_t> next_ms_ = NowMs() + kPeriodMs;
  std::atomic<bool> is_raised_ = false;
};

}  // namespace skud
