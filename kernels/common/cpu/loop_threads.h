#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "runtime/cpu/team.h"
#include "runtime/interrupt.h"

namespace skud {

// The threads that run one of the CPU's loops.
struct LoopThreads {
  int threads = 1;
  Interrupt* interrupt = nullptr;

  bool IsInterrupted() const { return interrupt != nullptr && interrupt->IsRaised(); }

  // Calls work(i) for each i below `count`, unless it is interrupted.
  void ForEach(int64_t count, absl::FunctionRef<void(int64_t)> work) const {
    const int64_t share = std::max<int64_t>(count / threads / 8, 1);
    std::atomic<int64_t> next = 0;
    auto drain = [&] {
      for (int64_t first = next.fetch_add(share); first < count; first = next.fetch_add(share)) {
        for (int64_t i = first; i < std::min(first + share, count) && !IsInterrupted(); ++i)
          work(i);
      }
    };
    if (threads == 1) return drain();
    Team::Own(threads).Run([](void* body, int) { (*static_cast<decltype(drain)*>(body))(); },
                           &drain);
  }
};

}  // namespace skud
