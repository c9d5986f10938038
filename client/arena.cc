#include "client/arena.h"

#include <algorithm>
#include <map>

#include "core/base/arithmetic.h"

namespace skud {

// Each takes the lowest gap that holds it, which is likely to be still in the cache.
int64_t LayOutArena(std::span<Tenant> tenants, int64_t alignment) {
  std::map<int64_t, const Tenant*> present;
  int64_t size = 0;
  for (Tenant& tenant : tenants) {
    if (tenant.bytes == 0) continue;
    std::erase_if(present,
                  [&](const auto& entry) { return entry.second->last_step < tenant.first_step; });
    tenant.offset = 0;
    for (const auto& [offset, other] : present) {
      if (offset - tenant.offset >= tenant.bytes) break;
      tenant.offset = RoundUp(offset + other->bytes, alignment);
    }
    present[tenant.offset] = &tenant;
    size = std::max(size, tenant.offset + tenant.bytes);
  }
  return size;
}

}  // namespace skud
