#include "runtime/cpu/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <csignal>
#include <system_error>
#include <thread>

namespace skud {
namespace {

// Longer than the gap between two ops of a model, and than waking a thread takes.
constexpr std::chrono::microseconds kSpin(100);

// Whether the condition came to hold while it spun.
template <typename Condition>
bool SpinUntil(Condition holds) {
  const auto give_up = std::chrono::steady_clock::now() + kSpin;
  do {
    for (int i = 0; i < 16; ++i) {
      if (holds()) return true;
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
  } while (std::chrono::steady_clock::now() < give_up);
  return false;
}

}  // namespace

void ThreadPool::Reserve(int threads) {
  if (threads <= reserved_) return;
  const std::lock_guard lock(mutex_);
  reserved_ = std::max(threads, reserved_.load());
  // A program's signals are for its own threads. Faults must still reach its handlers.
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  try {
    for (; helpers_ + 1 < threads; ++helpers_)
      std::thread(&ThreadPool::Help, this, helpers_ + 1).detach();
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void ThreadPool::Run(int threads, SharedWork work, void* context) {
  if (busy_.exchange(true, std::memory_order_acquire)) return work(context, 0);
  threads_.store(threads, std::memory_order_relaxed);
  work_ = work;
  context_ = context;
  inside_.store(kOpen, std::memory_order_release);
  ++round_;
  if (sleepers_ > 0) syscall(SYS_futex, &round_, FUTEX_WAKE_PRIVATE, INT_MAX);
  work(context, 0);
  if (inside_.fetch_and(~kOpen) != kOpen) {
    while (!SpinUntil([&] { return inside_ == 0; })) std::this_thread::yield();
  }
  busy_.store(false, std::memory_order_release);
}

void ThreadPool::AwaitRoundAfter(uint32_t round) {
  if (SpinUntil([&] { return round_ != round; })) return;
  ++sleepers_;
  while (round_ == round) syscall(SYS_futex, &round_, FUTEX_WAIT_PRIVATE, round, nullptr);
  --sleepers_;
}

void ThreadPool::Help(int member) {
  pthread_setname_np(pthread_self(), "skud-pool");
  while (true) {
    const uint32_t round = round_;
    uint32_t inside = inside_;
    while ((inside & kOpen) != 0 && !inside_.compare_exchange_weak(inside, inside + 1)) {
    }
    if ((inside & kOpen) != 0) {
      if (member < threads_.load(std::memory_order_relaxed)) work_(context_, member);
      --inside_;
    }
    AwaitRoundAfter(round);
  }
}

}  // namespace skud
