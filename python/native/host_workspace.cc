#include "python/native/host_workspace.h"

#include <sys/mman.h>

#include <cstdlib>
#include <memory>
#include <new>

namespace skud::python {
namespace {

constexpr size_t kHugePageBytes = 2 << 20;
constexpr size_t kMostKeptBytes = 256 << 20;

struct Kept {
  std::unique_ptr<void, decltype(&std::free)> memory{nullptr, std::free};
  size_t bytes = 0;
};

thread_local Kept kept;

}  // namespace

HostWorkspace::HostWorkspace(size_t bytes) : bytes_(bytes) {
  if (bytes == 0) return;
  if (bytes > kept.bytes) {
    kept = {};
    const size_t size = (bytes + kHugePageBytes - 1) / kHugePageBytes * kHugePageBytes;
    kept.memory.reset(std::aligned_alloc(kHugePageBytes, size));
    if (kept.memory == nullptr) throw std::bad_alloc();
    kept.bytes = size;
    madvise(kept.memory.get(), size, MADV_HUGEPAGE);
  }
  memory_ = kept.memory.get();
}

HostWorkspace::~HostWorkspace() {
  if (bytes_ > kMostKeptBytes) kept = {};
}

}  // namespace skud::python
