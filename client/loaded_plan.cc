#include <algorithm>

#include "client/fork_guard.h"
#include "client/loaded_plan_state.h"
#include "client/results.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "runtime/cpu/index_check.h"
#include "runtime/cpu/launcher.h"
#include "runtime/cuda/nvtx.h"

namespace skud {
namespace {

absl::Status LaunchOn(const LoadedPlan::State& state, std::span<void* const> pointers,
                      void* stream) {
  const size_t tensors = state.tensors.size();
  if (pointers.size() != tensors && pointers.size() != tensors + 1)
    return Invalid(pointers.size(), " pointers for a problem of ", tensors, " tensors");
  void* slots[LoadedPlan::State::kMaxSlots];
  std::copy_n(pointers.begin(), tensors, slots);
  SKUD_RETURN_IF_ERROR(state.Complete(slots));
  SKUD_RETURN_IF_ERROR(state.CheckAllIndices(slots));
  const NvtxRange range(state.range_name());
  return WithWorkspace(state.workspace_bytes, pointers.size() > tensors ? pointers.back() : nullptr,
                       state.workspace.get(), stream, [&](void* workspace) {
                         state.SetWorkspace(slots, workspace);
                         return state.launcher->Launch(slots, stream);
                       });
}

// The view of the nibbles in a view of bytes.
Operand AsNibbles(Operand bytes, Element element) {
  if (Bits(bytes.element) != 8 || bytes.rank() == 0 ||
      (bytes.strides.back() != 1 && bytes.shape.back() > 1))
    return bytes;
  for (int64_t& stride : bytes.strides) stride *= 2;
  bytes.strides.back() = 1;
  bytes.shape.back() *= 2;
  return {element, bytes.shape, bytes.strides, 2 * bytes.offset};
}

absl::Status CheckBindable(const LoadedPlan::State& plan, int operand,
                           const ConstantTensor::State& constant) {
  const Operand& wanted = plan.tensors[operand].view;
  if (constant.view != wanted &&
      (Bits(wanted.element) != 4 || AsNibbles(constant.view, wanted.element) != wanted))
    return Invalid("operand ", operand, " is ", ToString(wanted), ", but its constant is ",
                   ToString(constant.view));
  const auto place = [](const std::shared_ptr<CudaContext>& gpu) {
    return gpu != nullptr ? gpu->handle() : nullptr;
  };
  if (place(constant.gpu) != place(plan.gpu))
    return Invalid("the constant of operand ", operand, " is on another device than the plan");
  return absl::OkStatus();
}

absl::StatusOr<LoadedPlan> BindTo(const LoadedPlan::State& plan,
                                  std::span<const ConstantTensor> constants) {
  const auto wanted = std::ranges::count(plan.tensors, true, &Tensor::is_constant);
  if (std::ssize(constants) != wanted)
    return Invalid("the problem's const= names ", wanted, " of its operands, and ",
                   constants.size(), " are given");
  const auto state = MakeParentOwned<LoadedPlan::State>(plan.plan, plan.tensors);
  state->steps = plan.steps;
  state->preparations = plan.preparations;
  state->gpu = plan.gpu;
  state->team = plan.team;
  state->has_own_workspace = plan.has_own_workspace;
  for (int operand = 0; operand < std::ssize(plan.tensors); ++operand) {
    if (!plan.tensors[operand].is_constant) continue;
    ConstantTensor::State& constant = ConstantTensor::State::Of(constants[state->bound.size()]);
    SKUD_RETURN_IF_ERROR(CheckBindable(plan, operand, constant));
    const auto preparation =
        std::ranges::find(plan.preparations, operand, &LoadedPreparation::operand);
    SKUD_ASSIGN_OR_RETURN(ConstantTensor::State::Form form, preparation != plan.preparations.end()
                                                                ? constant.PreparedBy(*preparation)
                                                                : constant.AsGiven());
    state->bound.emplace_back(operand, std::move(form));
    state->rules.Exempt(operand);
  }
  SKUD_RETURN_IF_ERROR(state->Finish());
  return LoadedPlan(state);
}

// On a GPU the stream keeps the order.
class InTurn final : public Launcher {
 public:
  InTurn(std::vector<HostStage> stages, const LoadedPlan::State& plan)
      : stages_(std::move(stages)), steps_(plan.steps), preparations_(plan.preparations) {}

  absl::Status Launch(void* const* pointers, void* stream) const override {
    for (const HostStage& stage : stages_)
      SKUD_RETURN_IF_ERROR(stage.launcher->Launch(pointers + stage.first_slot, stream));
    return absl::OkStatus();
  }

 private:
  std::vector<HostStage> stages_;
  // They own the launchers, which a sequence may use after the plan has gone.
  decltype(LoadedPlan::State::steps) steps_;
  std::vector<LoadedPreparation> preparations_;
};

}  // namespace

absl::Status LoadedPlan::State::Finish() {
  launcher = steps;
  workspace_bytes = static_cast<int64_t>(plan.workspace_bytes());
  if (bound.empty() && !preparations.empty()) {
    std::vector<HostStage> stages;
    auto slot = static_cast<int>(tensors.size()) + 1;
    for (const LoadedPreparation& preparation : preparations) {
      stages.push_back({preparation.prepare.get(), slot});
      slot += Preparation::kSlots;
      workspace_bytes = RoundUp(workspace_bytes, kWorkspaceAlignment) + preparation.bytes;
    }
    stages.push_back({steps.get(), 0});
    launcher = gpu != nullptr ? std::make_unique<InTurn>(stages, *this) : JoinOnHost(team, stages);
  }
  if (workspace_bytes > 0 && has_own_workspace) {
    SKUD_ASSIGN_OR_RETURN(workspace, OwnWorkspace::Create(gpu, workspace_bytes));
  }
  return absl::OkStatus();
}

absl::Status LoadedPlan::State::Complete(void** slots) const {
  for (const auto& [operand, form] : bound) slots[operand] = form->pointer;
  return rules.Check({slots, tensors.size()});
}

void LoadedPlan::State::SetWorkspace(void** slots, void* memory) const {
  void** next = slots + tensors.size();
  *next++ = memory;
  if (!bound.empty()) return;
  auto used = static_cast<int64_t>(preparations.empty() ? 0 : plan.workspace_bytes());
  for (const LoadedPreparation& preparation : preparations) {
    used = RoundUp(used, kWorkspaceAlignment);
    *next++ = slots[preparation.operand];
    *next++ = slots[preparation.operand] = static_cast<std::byte*>(memory) + used;
    used += preparation.bytes;
  }
}

absl::Status LoadedPlan::State::CheckAllIndices(void* const* slots) const {
  if (gpu != nullptr) {
    return gpu->TakeAlarm()
               ? absl::OutOfRangeError(
                     "an earlier launch on this GPU had an index out of range, so its results are "
                     "wrong; nothing was launched now")
               : absl::OkStatus();
  }
  for (size_t slot = 0; slot < tensors.size(); ++slot) {
    if (tensors[slot].index_limit)
      SKUD_RETURN_IF_ERROR(CheckIndices(tensors[slot], slots[slot], team.Now()));
  }
  return absl::OkStatus();
}

const Plan& LoadedPlan::plan() const { return state_->plan; }

size_t LoadedPlan::workspace_bytes() const { return state_->workspace_bytes; }

Result<LoadedPlan> LoadedPlan::Bind(std::span<const ConstantTensor> constants) const {
  return Publish(BindTo(*state_, constants));
}

Status LoadedPlan::Launch(std::span<void* const> pointers, void* stream) const {
  return Publish(LaunchOn(*state_, pointers, stream));
}

}  // namespace skud
