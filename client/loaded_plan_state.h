#pragma once

#include <memory>
#include <vector>

#include "client/own_workspace.h"
#include "core/problem/problem.h"
#include "runtime/cpu/team.h"
#include "runtime/launcher.h"
#include "runtime/pointer_rules.h"
#include "skud/plan.h"

namespace skud {

struct LoadedPlan::State {
  // Every operand, and as many outputs as a meshgrid has.
  static constexpr size_t kMaxTensors = kMaxOperands + kMaxRank;

  State(Plan loaded, std::vector<Tensor> all)
      : plan(std::move(loaded)),
        rules(all, plan.sku().backend == Backend::kCpu && plan.sku().category != Category::kUser),
        tensors(std::move(all)) {}

  Plan plan;
  PointerRules rules;
  std::vector<Tensor> tensors;
  std::unique_ptr<Launcher> launcher;
  bool needs_workspace = plan.workspace_bytes() > 0;
  std::unique_ptr<OwnWorkspace> workspace;  // Null if it must be given one.
  std::shared_ptr<CudaContext> gpu;         // Null for the CPU.
  Team team;
};

}  // namespace skud
