#include "runtime/cpu/huge_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "core/base/arithmetic.h"
#include "core/base/fork.h"
#include "core/base/text.h"
#include "runtime/cpu/device.h"

namespace skud {

absl::StatusOr<Memory> AllocateInHugePages(int64_t bytes) {
  constexpr int64_t kLeastBytes = 64 << 10;
  constexpr int64_t kHugePageBytes = 2 << 20;
  constexpr int64_t kStretchBytes = 64 << 20;
  if (bytes < kLeastBytes || bytes > HostMemoryBytes()) return AllocateOnHost(bytes);
  bytes = RoundUp(bytes, sysconf(_SC_PAGESIZE));

  // Allocations are cut one after another from a stretch of addresses, which is never used again.
  static std::byte* next = nullptr;
  static int64_t left = 0;
  const ForkLock lock;
  if (bytes > left) {
    const int64_t size = std::max(bytes + kHugePageBytes, kStretchBytes);
    void* const mapped =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
      return absl::ResourceExhaustedError(absl::StrCat("no room for ", FormatBytes(bytes)));
    if (left > 0) munmap(next, left);
    madvise(mapped, size, MADV_HUGEPAGE);
    const int64_t skipped = FloorMod(-reinterpret_cast<intptr_t>(mapped), kHugePageBytes);
    if (skipped > 0) munmap(mapped, skipped);
    next = static_cast<std::byte*>(mapped) + skipped;
    left = size - skipped;
  }
  next += bytes;
  left -= bytes;
  return Memory(next - bytes, [bytes](std::byte* memory) { munmap(memory, bytes); });
}

}  // namespace skud
