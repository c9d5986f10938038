#pragma once

#include <memory>
#include <vector>

#include "client/constant_state.h"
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
  static constexpr size_t kMaxPreparations = 8;
  static constexpr size_t kMaxSlots = kMaxTensors + 1 + kMaxPreparations * Preparation::kSlots;

  static const State& Of(const LoadedPlan& plan) { return *plan.state_; }

  State(Plan loaded, std::vector<Tensor> all)
      : plan(std::move(loaded)),
        rules(all, plan.sku().backend == Backend::kCpu && plan.sku().category != Category::kUser),
        tensors(std::move(all)) {}

  // Once the fields down to `bound` are set, it sets the rest.
  absl::Status Finish();

  // The launcher's: the tensors, the workspace, and then those of each preparation that it runs.
  size_t slots() const {
    return tensors.size() + 1 + (bound.empty() ? preparations.size() * Preparation::kSlots : 0);
  }

  // For an NvtxRange.
  const char* range_name() const { return gpu != nullptr ? plan.problem().c_str() : nullptr; }

  // Takes `slots` with the caller's tensors in it, checks those, and fills in all but the
  // workspace.
  absl::Status Complete(void** slots) const;
  void SetWorkspace(void** slots, void* memory) const;

  // For slots that are complete. The host cannot read a GPU's indices without waiting, so there it
  // tells of a bad one that an earlier kernel met.
  absl::Status CheckAllIndices(void* const* slots) const;

  Plan plan;
  PointerRules rules;
  std::vector<Tensor> tensors;
  std::shared_ptr<const Launcher> steps;
  std::vector<LoadedPreparation> preparations;
  std::shared_ptr<CudaContext> gpu;  // Null for the CPU.
  Team team;
  bool has_own_workspace = true;
  std::vector<std::pair<int, ConstantTensor::State::Form>> bound;  // By operand.

  std::shared_ptr<const Launcher> launcher;
  int64_t workspace_bytes = 0;
  std::unique_ptr<OwnWorkspace> workspace;  // Null if it needs none, or must be given one.
};

}  // namespace skud
