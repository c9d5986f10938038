#include <algorithm>
#include <map>

#include "client/client_state.h"
#include "client/fork_guard.h"
#include "client/plan_state.h"
#include "client/results.h"
#include "core/problem.h"
#include "core/status.h"
#include "proto/conversions.h"
#include "runtime/cuda_device.h"
#include "runtime/cuda_discovery.h"
#include "runtime/launcher.h"
#include "runtime/pointer_rules.h"

namespace skud {

struct LoadedPlan::State {
  Plan plan;
  PointerRules rules;
  size_t tensors;
  std::optional<Launcher> launcher;  // None on the CPU.
  Memory workspace;
};

namespace {

// Every operand, and as many outputs as a meshgrid has.
constexpr size_t kMaxTensors = kMaxOperands + kMaxRank;

struct Gpu {
  std::shared_ptr<CudaContext> context;
  std::string uuid;
};

// The GPU of this thread's current context, or else the first, as the CUDA runtime would choose.
absl::StatusOr<Gpu> CurrentGpu(const cu::Api& api) {
  cu::Context handle = nullptr;
  cu::Device device = 0;
  std::shared_ptr<CudaContext> context;
  SKUD_RETURN_IF_ERROR(SKUD_CU(api, CtxGetCurrent, &handle));
  if (handle != nullptr) {
    SKUD_RETURN_IF_ERROR(SKUD_CU(api, CtxGetDevice, &device));
    context = std::make_shared<CudaContext>(api, handle, std::nullopt);
  } else {
    SKUD_RETURN_IF_ERROR(SKUD_CU(api, DeviceGet, &device, 0));
    SKUD_ASSIGN_OR_RETURN(context, CudaContext::RetainPrimary(api, device));
  }
  // By id, since a destroyed context's handle may be used again. They are never freed: a graph may
  // hold a kernel for longer than any plan does.
  static auto& known = *new std::map<uint64_t, std::shared_ptr<CudaContext>>;
  static std::mutex mutex;
  uint64_t id = 0;
  SKUD_RETURN_IF_ERROR(SKUD_CU(api, CtxGetId, context->handle(), &id));
  SKUD_ASSIGN_OR_RETURN(std::string uuid, UuidOf(api, device));
  const std::lock_guard lock(mutex);
  return Gpu{known.try_emplace(id, context).first->second, std::move(uuid)};
}

absl::StatusOr<Launcher> LoadSteps(const v1::Plan& plan, const Gpu& gpu,
                                   const Connection& connection, Connection::Timeout timeout) {
  std::vector<Step> steps;
  Binaries binaries;
  for (const v1::Step& step : plan.steps()) {
    SKUD_ASSIGN_OR_RETURN(steps.emplace_back(), FromProto(step));
    if (step.has_matmul() || binaries.contains(step.binary()) ||
        gpu.context->HasLoaded(step.binary()))
      continue;
    v1::GetBinaryRequest request;
    request.set_binary(step.binary());
    SKUD_ASSIGN_OR_RETURN(v1::GetBinaryResponse response,
                          connection.Call(&Connection::Stub::GetBinary, request, timeout));
    binaries[step.binary()] =
        std::make_shared<const std::string>(std::move(*response.mutable_image()));
  }
  return Launcher::Create(gpu.context, steps, plan.tensors_size() + 1, binaries);
}

// Has the daemon plan the same kernel again, for this process's cuBLASLt if it uses that.
absl::StatusOr<Plan> AskAfresh(const Plan& plan, const Connection& connection,
                               const CallOptions& options) {
  v1::PlanRequest request;
  request.set_problem(plan.problem());
  request.set_device(options.device);
  request.set_variant(plan.variant());
  if (plan.sku().backend == Backend::kCublas) request.set_library(CublasVersion());
  SKUD_ASSIGN_OR_RETURN(v1::PlanResponse response,
                        connection.Call(&Connection::Stub::Plan, request, options.timeout));
  return MakePlan(std::move(*response.mutable_plan()));
}

absl::Status LaunchOn(const LoadedPlan::State& state, std::span<void* const> pointers,
                      cu::Stream stream) {
  const bool gives_workspace = pointers.size() == state.tensors + 1;
  SKUD_RETURN_IF_ERROR(
      state.rules.Check(gives_workspace ? pointers.first(state.tensors) : pointers));
  if (!state.launcher) {
    return absl::FailedPreconditionError(
        "this process has no GPU, and a plan for the CPU runs only through Execute");
  }
  if (state.workspace == nullptr) return state.launcher->Launch(pointers.data(), stream);

  void* const given = gives_workspace ? pointers.back() : nullptr;
  if (reinterpret_cast<uintptr_t>(given) % kWorkspaceAlignment != 0) {
    return Invalid("the workspace does not start on a multiple of ", kWorkspaceAlignment, " bytes");
  }
  void* all[kMaxTensors + 1];
  std::copy_n(pointers.begin(), state.tensors, all);
  all[state.tensors] = given != nullptr ? given : state.workspace.get();
  return state.launcher->Launch(all, stream);
}

}  // namespace

Result<LoadedPlan> Client::Load(std::string_view problem, const CallOptions& options) const {
  return Publish([&]() -> absl::StatusOr<LoadedPlan> {
    SKUD_RETURN_IF_ERROR(CheckNotForked());
    const absl::StatusOr<const cu::Api*> api = cu::LoadApi();
    if (!api.ok() && !absl::IsNotFound(api.status())) return api.status();
    Gpu gpu;
    if (api.ok()) {
      SKUD_ASSIGN_OR_RETURN(gpu, CurrentGpu(**api));
    }
    const Connection& connection = *state_->connection;
    CallOptions here = options;
    here.device = api.ok() ? gpu.uuid : "cpu";
    here.on_miss = options.on_miss.value_or(OnMiss::kWait);
    SKUD_ASSIGN_OR_RETURN(Plan plan, Adopt(GetPlan(problem, here)));
    // Asked only now, since it loads a large library.
    if (plan.sku().backend == Backend::kCublas &&
        !plan.state_->message.environment().compiler().ends_with(CublasVersion())) {
      SKUD_ASSIGN_OR_RETURN(plan, AskAfresh(plan, connection, here));
    }
    std::optional<Launcher> launcher;
    if (api.ok()) {
      auto loaded = LoadSteps(plan.state_->message, gpu, connection, options.timeout);
      if (absl::IsNotFound(loaded.status())) {  // Its binary has been pruned since it was planned.
        SKUD_ASSIGN_OR_RETURN(plan, AskAfresh(plan, connection, here));
        loaded = LoadSteps(plan.state_->message, gpu, connection, options.timeout);
      }
      SKUD_ASSIGN_OR_RETURN(launcher, std::move(loaded));
    }

    const v1::Plan& message = plan.state_->message;
    std::vector<Tensor> tensors;
    for (const v1::Tensor& tensor : message.tensors()) {
      SKUD_ASSIGN_OR_RETURN(tensors.emplace_back(), FromProto(tensor));
    }
    if (tensors.size() > kMaxTensors)
      return Invalid(tensors.size(), " tensors are over the limit of ", kMaxTensors);
    LoadedPlan::State state{plan, PointerRules(tensors), tensors.size(), std::move(launcher)};
    if (api.ok() && message.workspace_bytes() > 0) {
      SKUD_ASSIGN_OR_RETURN(state.workspace, AllocateIn(gpu.context, message.workspace_bytes()));
    }
    return LoadedPlan(MakeParentOwned<const LoadedPlan::State>(std::move(state)));
  }());
}

const Plan& LoadedPlan::plan() const { return state_->plan; }

Status LoadedPlan::Launch(std::span<void* const> pointers, void* stream) const {
  return Publish(LaunchOn(*state_, pointers, static_cast<cu::Stream>(stream)));
}

}  // namespace skud
