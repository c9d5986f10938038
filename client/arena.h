#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace skud {

// Memory that is needed from one step of a sequence to another, both included.
struct Tenant {
  int64_t bytes = 0;
  size_t first_step = 0;
  size_t last_step = 0;
  int64_t offset = 0;
};

// Sets their offsets, to multiples of `alignment`, so that no two that are needed at once meet.
// They come in the order of their first steps. Gives the size of the arena.
int64_t LayOutArena(std::span<Tenant> tenants, int64_t alignment);

}  // namespace skud
