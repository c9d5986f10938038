#pragma once

#include <memory>
#include <mutex>

#include "core/problem.h"
#include "runtime/device.h"
#include "runtime/launcher.h"
#include "runtime/pointer_rules.h"
#include "skud/plan.h"

namespace skud {

struct LoadedPlan::State {
  // Every operand, and as many outputs as a meshgrid has.
  static constexpr size_t kMaxTensors = kMaxOperands + kMaxRank;

  State(Plan loaded, std::span<const Tensor> all)
      : plan(std::move(loaded)),
        rules(all, plan.sku().backend == Backend::kCpu && plan.sku().category != Category::kUser),
        tensors(all.size()) {}

  Plan plan;
  PointerRules rules;
  size_t tensors;
  absl::StatusOr<std::unique_ptr<Launcher>> launcher;  // Or why only Execute can run it.
  bool needs_workspace = plan.workspace_bytes() > 0;
  Memory workspace;
  // Whether a launch is done when it returns. Then those that use `workspace` can take turns.
  bool is_synchronous = false;
  mutable std::mutex workspace_mutex;
};

}  // namespace skud
