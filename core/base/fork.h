#pragma once

#include <cstdint>

// A child of fork() has only the thread that forked, and each lock as it was at that moment.

namespace skud {

// Guards what a forked child may go on to use. A fork waits until no other thread holds it, so the
// child finds it free, and the data whole. It is recursive. Hold it briefly.
class ForkLock {
 public:
  ForkLock();
  ForkLock(const ForkLock&) = delete;
  ForkLock& operator=(const ForkLock&) = delete;
  ~ForkLock();
};

// How many forks lie between the process that loaded this code and this one.
uint32_t ForkCount();

}  // namespace skud
