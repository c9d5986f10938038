#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "skud/plan.h"

namespace skud {

// Plans of one device that run one after another, by one call. On the CPU they share one parallel
// region. What they pass to each other lies in one arena. Cheap to copy, and thread-safe.
class SKUD_API Sequence {
 public:
  // Where a tensor's first element lies. Blocks from 0 are the pointers that a launch is given.
  // Each later number is a temporary, which starts on a 256-byte boundary and is as large as its
  // uses need.
  struct Place {
    int block = 0;
    ptrdiff_t offset_bytes = 0;
  };

  struct Step {
    LoadedPlan plan;
    std::vector<Place> tensors;  // For each of the plan's. That of a bound constant is not used.
  };

  struct State;
  explicit Sequence(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  // kInvalidArgument if a temporary is read before a step writes it.
  static Result<Sequence> Create(int arguments, const std::vector<Step>& steps);

  // The arena: the temporaries, and the steps' workspaces.
  size_t workspace_bytes() const;

  // As LoadedPlan::Launch, with a pointer for each argument and perhaps one for the arena. All
  // pointers are checked before any step runs. A bad index stops it at the step that meets it.
  Status Launch(std::span<void* const> pointers, void* stream) const;

  // The same for a profiler. It launches the steps one by one, and calls `before` ahead of each.
  Status LaunchInSteps(std::span<void* const> pointers, void* stream,
                       const std::function<void(size_t step)>& before) const;

 private:
  std::shared_ptr<const State> state_;
};

}  // namespace skud
