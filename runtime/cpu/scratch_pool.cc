#include "runtime/cpu/scratch_pool.h"

#include <sched.h>
#include <sys/mman.h>

#include <thread>

#include "core/base/fork.h"
#include "core/plan/plan.h"

namespace skud {

ScratchPool::Lease::Lease(ScratchPool& pool) : pool_(pool) {
  // It starts at its CPU's own area, which that CPU's cache may still hold.
  const size_t count = pool.areas_.size();
  index_ = static_cast<size_t>(sched_getcpu()) % count;
  for (size_t tried = 1; pool.areas_[index_].taken.exchange(true, std::memory_order_acquire);
       ++tried) {
    index_ = (index_ + 1) % count;
    if (tried % count == 0) std::this_thread::yield();
  }
}

void* ScratchPool::Lease::memory() const {
  return pool_.memory_ + index_ * HostKernel::kMaxScratchBytes;
}

absl::StatusOr<ScratchPool*> ScratchPool::OfThisProcess() {
  static ScratchPool* pool = nullptr;
  const ForkLock lock;
  if (pool != nullptr) return pool;
  // With some for threads that were descheduled while they held one.
  const size_t count = 2 * std::thread::hardware_concurrency() + 8;
  void* const memory = mmap(nullptr, count * HostKernel::kMaxScratchBytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return absl::ResourceExhaustedError("no room for the kernels' scratch");
  // In small pages, a panel would fall unevenly on the second cache's sets.
  madvise(memory, count * HostKernel::kMaxScratchBytes, MADV_HUGEPAGE);
  pool = new ScratchPool(static_cast<std::byte*>(memory), count);
  return pool;
}

}  // namespace skud
