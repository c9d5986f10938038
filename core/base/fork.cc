#include "core/base/fork.h"

#include <pthread.h>

#include <atomic>
#include <memory>
#include <mutex>

namespace skud {
namespace {

std::recursive_mutex mutex;
std::atomic<uint32_t> forks = 0;

// The child's thread has another id, so it could not unlock what it inherits.
void InChild() {
  std::construct_at(&mutex);
  ++forks;
}

[[maybe_unused]] const int kWatching =
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, InChild);

}  // namespace

ForkLock::ForkLock() { mutex.lock(); }
ForkLock::~ForkLock() { mutex.unlock(); }

uint32_t ForkCount() { return forks.load(std::memory_order_relaxed); }

}  // namespace skud
