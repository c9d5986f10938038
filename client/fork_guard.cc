#include "client/fork_guard.h"

#include <pthread.h>

#include <atomic>
#include <mutex>

namespace skud {
namespace {

std::atomic<bool> is_forked_child = false;

}  // namespace

void WatchForForks() {
  static std::once_flag once;
  std::call_once(once, [] { pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; }); });
}

bool IsForkedChild() { return is_forked_child; }

}  // namespace skud
