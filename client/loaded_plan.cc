#include <algorithm>

#include "client/loaded_plan_state.h"
#include "client/results.h"
#include "core/base/status.h"
#include "runtime/cpu/index_check.h"

namespace skud {
namespace {

// The host cannot read a GPU's indices without waiting, so there the kernels tell of a bad one.
absl::Status CheckAllIndices(const LoadedPlan::State& state, std::span<void* const> pointers) {
  if (state.gpu != nullptr) {
    return state.gpu->TakeAlarm()
               ? absl::OutOfRangeError(
                     "an earlier launch on this GPU had an index out of range, so its results are "
                     "wrong; nothing was launched now")
               : absl::OkStatus();
  }
  for (size_t slot = 0; slot < state.tensors.size(); ++slot) {
    if (state.tensors[slot].index_limit)
      SKUD_RETURN_IF_ERROR(CheckIndices(state.tensors[slot], pointers[slot], state.team.Now()));
  }
  return absl::OkStatus();
}

absl::Status LaunchOn(const LoadedPlan::State& state, std::span<void* const> pointers,
                      void* stream) {
  const size_t tensors = state.tensors.size();
  const bool gives_workspace = pointers.size() == tensors + 1;
  SKUD_RETURN_IF_ERROR(state.rules.Check(gives_workspace ? pointers.first(tensors) : pointers));
  SKUD_RETURN_IF_ERROR(CheckAllIndices(state, pointers));
  const Launcher& launcher = *state.launcher;
  if (!state.needs_workspace) return launcher.Launch(pointers.data(), stream);

  void* const given = gives_workspace ? pointers.back() : nullptr;
  if (given == nullptr && state.workspace == nullptr)
    return Invalid("the plan must be given ", state.plan.workspace_bytes(), " bytes of workspace");
  if (reinterpret_cast<uintptr_t>(given) % kWorkspaceAlignment != 0) {
    return Invalid("the workspace does not start on a multiple of ", kWorkspaceAlignment, " bytes");
  }
  if (given != nullptr) return launcher.Launch(pointers.data(), stream);
  return state.workspace->Use(stream, [&](void* own) {
    void* all[LoadedPlan::State::kMaxTensors + 1];
    std::copy_n(pointers.begin(), tensors, all);
    all[tensors] = own;
    return launcher.Launch(all, stream);
  });
}

}  // namespace

const Plan& LoadedPlan::plan() const { return state_->plan; }

Status LoadedPlan::Launch(std::span<void* const> pointers, void* stream) const {
  return Publish(LaunchOn(*state_, pointers, stream));
}

}  // namespace skud
