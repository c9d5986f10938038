#include <algorithm>

#include "client/loaded_plan_state.h"
#include "client/results.h"
#include "core/status.h"

namespace skud {
namespace {

absl::Status LaunchOn(const LoadedPlan::State& state, std::span<void* const> pointers,
                      void* stream) {
  const bool gives_workspace = pointers.size() == state.tensors + 1;
  SKUD_RETURN_IF_ERROR(
      state.rules.Check(gives_workspace ? pointers.first(state.tensors) : pointers));
  if (!state.launcher.ok()) return state.launcher.status();
  const Launcher& launcher = **state.launcher;
  if (!state.needs_workspace) return launcher.Launch(pointers.data(), stream);

  void* const given = gives_workspace ? pointers.back() : nullptr;
  if (given == nullptr && state.workspace == nullptr)
    return Invalid("the plan must be given ", state.plan.workspace_bytes(), " bytes of workspace");
  if (reinterpret_cast<uintptr_t>(given) % kWorkspaceAlignment != 0) {
    return Invalid("the workspace does not start on a multiple of ", kWorkspaceAlignment, " bytes");
  }
  void* all[LoadedPlan::State::kMaxTensors + 1];
  std::copy_n(pointers.begin(), state.tensors, all);
  all[state.tensors] = given != nullptr ? given : state.workspace.get();
  std::unique_lock turn(state.workspace_mutex, std::defer_lock);
  if (given == nullptr && state.is_synchronous) turn.lock();
  return launcher.Launch(all, stream);
}

}  // namespace

const Plan& LoadedPlan::plan() const { return state_->plan; }

Status LoadedPlan::Launch(std::span<void* const> pointers, void* stream) const {
  return Publish(LaunchOn(*state_, pointers, stream));
}

}  // namespace skud
