#pragma once

#include <functional>
#include <optional>

#include "kernels/common/cpu/loop_threads.h"
#include "kernels/family/family.h"

namespace skud {

// A computation as plain loops.
struct Loops {
  // It may refer to the task's form, which is kept alive for it.
  std::function<void(LoopThreads threads, int side, void* const* pointers)> run;
  // All candidates must give the same bits, and these loops' are not the vector kernels'.
  bool changes_bits = false;
  // A run takes a few milliseconds. By default that is so if each tensor is small.
  std::optional<bool> is_quick;
  int64_t work_bytes = 0;        // What a core could move in that time, if more than its bytes.
  std::optional<int> best_side;  // If they can go over square blocks, the likeliest side.
};

// loop/tT-bB: T threads, over square blocks of side B, or whole rows if B is 0. These are built
// into the daemon. They serve a CPU that has no compiler, and judge the vector kernels on small
// problems. A kind need not have any.
class LoopFamily final : public Family {
 public:
  explicit LoopFamily(Loops (*loops_of)(const Task&)) : Family("loop", {}), loops_of_(loops_of) {}

  VariantSpace SpaceOf(const Task& task) const override;
  Recipe Build(const Task& task, const Variant& variant) const override;

 private:
  Loops (*loops_of_)(const Task&);
};

}  // namespace skud
