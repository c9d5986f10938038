#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace skud {

// Work that any number of threads can share, each with its own number from 0 on. It must be whole
// when member 0 has returned and no other is under way, since the rest may never come.
using SharedWork = void (*)(void* context, int member);

// Helper threads that spin for a moment after each piece of work, and then sleep. A caller never
// waits for one that has not begun, so a pool that is busy or starved only makes it work
// alone. Thread-safe. It must never be destroyed.
class ThreadPool {
 public:
  // Starts helpers, as far as the system allows, until there are that many threads with a caller.
  void Reserve(int threads);

  // The caller is member 0. It allocates nothing.
  void Run(int threads, SharedWork work, void* context);

 private:
  void Help(int member);
  void AwaitRoundAfter(uint32_t round);

  static constexpr uint32_t kOpen = 1U << 31;

  std::mutex mutex_;
  int helpers_ = 0;
  std::atomic<int> reserved_ = 1;

  alignas(64) std::atomic<bool> busy_ = false;
  std::atomic<int> threads_ = 0;
  SharedWork work_ = nullptr;
  void* context_ = nullptr;
  std::atomic<uint32_t> round_ = 0;
  std::atomic<uint32_t> inside_ = 0;  // The helpers at work, and kOpen while more may join.
  std::atomic<int> sleepers_ = 0;
};

}  // namespace skud
