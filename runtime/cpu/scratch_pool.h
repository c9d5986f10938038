#pragma once

#include <atomic>
#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"

namespace skud {

// The scratch memory of the CPU's kernels: one set of areas for the process, each of
// HostKernel::kMaxScratchBytes. A page costs nothing until it is touched. Thread-safe.
class ScratchPool {
 public:
  // An area, for as long as this lives. It allocates nothing, and waits if all are taken.
  class Lease {
   public:
    explicit Lease(ScratchPool& pool);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { pool_.areas_[index_].taken.store(false, std::memory_order_release); }

    void* memory() const;

   private:
    ScratchPool& pool_;
    size_t index_;
  };

  static absl::StatusOr<ScratchPool*> OfThisProcess();

 private:
  struct alignas(64) Area {
    std::atomic<bool> taken = false;
  };

  ScratchPool(std::byte* memory, size_t count) : memory_(memory), areas_(count) {}

  std::byte* memory_;
  std::vector<Area> areas_;
};

}  // namespace skud
