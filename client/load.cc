#include <algorithm>
#include <functional>
#include <map>

#include "client/client_state.h"
#include "client/fork_guard.h"
#include "client/loaded_plan_state.h"
#include "client/plan_state.h"
#include "client/results.h"
#include "core/base/status.h"
#include "core/plan/variant.h"
#include "proto/conversions.h"
#include "runtime/cpu/launcher.h"
#include "runtime/cpu/library.h"
#include "runtime/cuda/discovery.h"
#include "runtime/cuda/launcher.h"

namespace skud {
namespace {

using Launchable = absl::StatusOr<std::unique_ptr<Launcher>>;

// Where in this process a plan will run.
struct Place {
  std::string device;
  int threads = 0;
  Team team;
  std::shared_ptr<CudaContext> gpu;
  std::string origin;  // As for Client::State::PlanFor.
  std::function<absl::StatusOr<std::shared_ptr<Connection>>(const Connection* lost)> connect;
  std::function<bool(const std::string& binary)> has_loaded;
  std::function<Launchable(std::span<const Step> steps, int slots, const Binaries& binaries)> load;
  bool has_own_workspace = true;
};

struct Gpu {
  std::shared_ptr<CudaContext> context;
  std::string uuid;
};

// With no ordinal, that of this thread's current context or else the first, as the CUDA runtime
// would choose.
absl::StatusOr<Gpu> FindGpu(const cu::Api& api, std::optional<int> ordinal = {}) {
  cu::Context handle = nullptr;
  cu::Device device = 0;
  std::shared_ptr<CudaContext> context;
  if (!ordinal) SKUD_RETURN_IF_ERROR(SKUD_CU(api, CtxGetCurrent, &handle));
  if (handle != nullptr) {
    SKUD_RETURN_IF_ERROR(SKUD_CU(api, CtxGetDevice, &device));
    context = std::make_shared<CudaContext>(api, handle, std::nullopt);
  } else {
    SKUD_RETURN_IF_ERROR(SKUD_CU(api, DeviceGet, &device, ordinal.value_or(0)));
    SKUD_ASSIGN_OR_RETURN(context, CudaContext::RetainPrimary(api, device));
  }
  // By id, since a destroyed context's handle may be used again. They are never freed: a graph may
  // hold a kernel for longer than any plan does.
  static auto& known = *new std::map<uint64_t, std::shared_ptr<CudaContext>>;
  uint64_t id = 0;
  SKUD_RETURN_IF_ERROR(SKUD_CU(api, CtxGetId, context->handle(), &id));
  SKUD_ASSIGN_OR_RETURN(std::string uuid, UuidOf(api, device));
  const ForkLock lock;
  return Gpu{known.try_emplace(id, context).first->second, std::move(uuid)};
}

Launchable LoadWithAlarm(const std::shared_ptr<CudaContext>& context, std::span<const Step> given,
                         int slots, const Binaries& binaries) {
  std::vector<Step> steps(given.begin(), given.end());
  for (Step& step : steps) {
    auto* const kernel = std::get_if<GpuKernel>(&step);
    if (kernel == nullptr || !kernel->alarm_argument) continue;
    SKUD_ASSIGN_OR_RETURN(uint32_t* const alarm, context->Alarm());
    kernel->arguments[*kernel->alarm_argument].words = {{reinterpret_cast<int64_t>(alarm)}};
  }
  return LoadOnGpu(context, steps, slots, binaries);
}

Place OnGpu(const Gpu& gpu, const std::shared_ptr<Connection>& connection) {
  return {.device = gpu.uuid,
          .gpu = gpu.context,
          .connect = [connection](const Connection* /*lost*/) { return connection; },
          .has_loaded = std::bind_front(&CudaContext::HasLoaded, gpu.context),
          .load = std::bind_front(LoadWithAlarm, gpu.context)};
}

// A kernel's arguments can do as much harm as its code, so the plan too comes by the trusted
// socket.
Place OnCpu(const CpuOptions& cpu, Client::State& client, Connection::Timeout timeout) {
  const Team team = Team::OfThisProcess(cpu.threads);
  return {.device = "cpu",
          .threads = team.size(),
          .team = team,
          .origin = absl::StrCat("trusting ", cpu.trusted_user),
          .connect = std::bind_front(&Client::State::TrustedConnection, &client, cpu.trusted_user,
                                     timeout),
          .has_loaded = HostHasLoaded,
          .load = [team](auto steps, int slots, const Binaries& binaries) {
            return LoadOnHost(team, steps, slots, binaries);
          }};
}

absl::StatusOr<Place> PlaceFor(const Placement& placement, Client::State& client,
                               Connection::Timeout timeout) {
  if (placement.gpu < Placement::kCpu) return Invalid("there is no GPU ", placement.gpu);
  if (placement.cpu.threads < 0)
    return Invalid("a plan cannot be for ", placement.cpu.threads, " threads");
  Place place;
  if (placement.gpu == Placement::kCpu) {
    place = OnCpu(placement.cpu, client, timeout);
  } else {
    SKUD_ASSIGN_OR_RETURN(const cu::Api* api, cu::LoadApi());
    SKUD_ASSIGN_OR_RETURN(const Gpu gpu, FindGpu(*api, placement.gpu));
    place = OnGpu(gpu, client.connection);
  }
  place.has_own_workspace = false;
  return place;
}

// Gets plans, and loads them in a place.
class Loading {
 public:
  Loading(Client::State& client, Place place, CallOptions options)
      : client_(client), place_(std::move(place)), options_(std::move(options)) {
    options_.device = place_.device;
    options_.on_miss = options_.on_miss.value_or(OnMiss::kWait);
  }

  absl::StatusOr<std::shared_ptr<LoadedPlan::State>> Run(std::string_view problem) {
    SKUD_ASSIGN_OR_RETURN(Plan plan, Ask(problem));
    SKUD_ASSIGN_OR_RETURN(std::string library, LibraryOf(plan));
    if (!IsFor(library, plan)) {  // Now that it is loaded, the daemon is told of it.
      SKUD_ASSIGN_OR_RETURN(plan, Ask(problem));
      SKUD_ASSIGN_OR_RETURN(library, LibraryOf(plan));
    }
    if (!IsFor(library, plan)) {
      SKUD_ASSIGN_OR_RETURN(plan, AskAfresh(plan, library));
    }
    absl::StatusOr<std::shared_ptr<LoadedPlan::State>> state = Load(plan);
    if (absl::IsNotFound(state.status())) {  // Its binary has been pruned since it was planned.
      SKUD_ASSIGN_OR_RETURN(plan, AskAfresh(plan, library));
      state = Load(plan);
    }
    return state;
  }

  absl::StatusOr<std::vector<std::optional<LoadedPlan>>> RunAll(
      const std::vector<std::string>& problems) {
    v1::PlanAllRequest request;
    for (const std::string& problem : problems) {
      SKUD_RETURN_IF_ERROR(CheckText({problem}));
      request.add_problems(problem);
    }
    request.set_device(place_.device);
    request.set_threads(place_.threads);
    request.set_on_miss(static_cast<v1::OnMiss>(options_.on_miss.value_or(OnMiss::kWait)));
    SKUD_ASSIGN_OR_RETURN(v1::PlanAllResponse response, Call(&Connection::Stub::PlanAll, request));
    std::vector<std::optional<LoadedPlan>> all(problems.size());
    for (int i = 0; i < std::min(response.plans_size(), request.problems_size()); ++i) {
      if (response.plans(i).variant().empty()) continue;
      const Plan plan = MakePlan(std::move(*response.mutable_plans(i)));
      const absl::StatusOr<std::string> library = LibraryOf(plan);
      if (!library.ok() || !IsFor(*library, plan)) continue;
      if (auto state = Load(plan); state.ok()) all[i].emplace(*std::move(state));
    }
    return all;
  }

 private:
  static absl::StatusOr<std::shared_ptr<LoadedPlan::State>> StateOf(const Plan& plan) {
    std::vector<Tensor> tensors;
    for (const v1::Tensor& tensor : MessageOf(plan).tensors()) {
      SKUD_ASSIGN_OR_RETURN(tensors.emplace_back(), FromProto(tensor));
    }
    constexpr size_t kMost = LoadedPlan::State::kMaxTensors;
    if (tensors.size() > kMost)
      return Invalid(tensors.size(), " tensors are over the limit of ", kMost);
    return MakeParentOwned<LoadedPlan::State>(plan, std::move(tensors));
  }

  absl::StatusOr<Plan> Ask(std::string_view problem) {
    const std::string origin = place_.gpu != nullptr
                                   ? ThisCaller(client_.connection->address()).cublas().version()
                                   : place_.origin;
    return client_.PlanFor(
        problem, options_, place_.threads, origin,
        [&](const v1::PlanRequest& request) { return Call(&Connection::Stub::Plan, request); });
  }

  absl::StatusOr<std::string> LibraryOf(const Plan& plan) const {
    if (place_.gpu == nullptr) return "";
    SKUD_ASSIGN_OR_RETURN(const std::vector<Step> steps, StepsOf(MessageOf(plan)));
    return LibraryCalledBy(steps);
  }

  static bool IsFor(const std::string& library, const Plan& plan) {
    return MessageOf(plan).environment().compiler().ends_with(library);
  }

  // If the daemon goes away under the call, it is made once more, on a new connection if need be.
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Connection::Unary<Request, Response> method,
                                const Request& request) {
    if (connection_ == nullptr) {
      SKUD_ASSIGN_OR_RETURN(connection_, place_.connect(nullptr));
    }
    absl::StatusOr<Response> response = connection_->Call(method, request, options_.timeout);
    if (!absl::IsUnavailable(response.status()) || connection_ == client_.connection)
      return response;
    SKUD_ASSIGN_OR_RETURN(connection_, place_.connect(connection_.get()));
    return connection_->Call(method, request, options_.timeout);
  }

  // It has something to write, and no steps to do it with.
  static bool IsPrebuilt(const Plan& plan) {
    return MessageOf(plan).steps().empty() && plan.variant() != kNothing;
  }

  absl::StatusOr<std::shared_ptr<LoadedPlan::State>> Load(const Plan& plan) {
    if (IsPrebuilt(plan)) {
      return absl::FailedPreconditionError(absl::StrCat(
          "variant ", plan.variant(),
          " is built into the daemon, so it runs only through Execute. It was pinned or named, or "
          "the daemon has no compiler; see skuctl status"));
    }
    SKUD_ASSIGN_OR_RETURN(auto state, StateOf(plan));
    SKUD_ASSIGN_OR_RETURN(const std::vector<Step> steps, StepsOf(MessageOf(plan)));
    SKUD_ASSIGN_OR_RETURN(state->steps, Load(steps, MessageOf(plan).tensors_size() + 1));
    for (const v1::Preparation& preparation : MessageOf(plan).preparations()) {
      SKUD_ASSIGN_OR_RETURN(LoadedPreparation loaded, Load(preparation, *state));
      state->preparations.push_back(std::move(loaded));
    }
    state->gpu = place_.gpu;
    state->team = place_.team;
    state->has_own_workspace = place_.has_own_workspace;
    SKUD_RETURN_IF_ERROR(state->Finish());
    return state;
  }

  absl::StatusOr<LoadedPreparation> Load(const v1::Preparation& message,
                                         const LoadedPlan::State& state) {
    SKUD_ASSIGN_OR_RETURN(const Preparation preparation, FromProto(message));
    if (static_cast<size_t>(preparation.operand) >= state.tensors.size() ||
        state.preparations.size() == LoadedPlan::State::kMaxPreparations)
      return Invalid("the plan cannot prepare operand ", preparation.operand);
    LoadedPreparation loaded{preparation.operand, preparation.form, preparation.bytes};
    SKUD_ASSIGN_OR_RETURN(loaded.prepare, Load(preparation.steps, Preparation::kSlots));
    if (!preparation.undo.empty()) {
      SKUD_ASSIGN_OR_RETURN(loaded.undo, Load(preparation.undo, Preparation::kSlots));
    }
    return loaded;
  }

  Launchable Load(std::span<const Step> steps, int slots) {
    Binaries binaries;
    for (const std::string& name : BinariesOf(steps)) {
      if (place_.has_loaded(name)) continue;
      v1::GetBinaryRequest request;
      request.set_binary(name);
      SKUD_ASSIGN_OR_RETURN(v1::GetBinaryResponse response,
                            Call(&Connection::Stub::GetBinary, request));
      binaries[name] = std::make_shared<const std::string>(std::move(*response.mutable_image()));
    }
    return place_.load(steps, slots, binaries);
  }

  // Has the daemon plan the same kernel again, for this process's version of any library.
  absl::StatusOr<Plan> AskAfresh(const Plan& plan, const std::string& library) {
    v1::PlanRequest request;
    request.set_problem(plan.problem());
    request.set_device(place_.device);
    request.set_threads(place_.threads);
    request.set_variant(plan.variant());
    request.set_library(library);
    SKUD_ASSIGN_OR_RETURN(v1::PlanResponse response, Call(&Connection::Stub::Plan, request));
    return MakePlan(std::move(*response.mutable_plan()));
  }

  Client::State& client_;
  const Place place_;
  CallOptions options_;
  std::shared_ptr<Connection> connection_;
};

}  // namespace

Result<LoadedPlan> Client::Load(std::string_view problem, const CallOptions& options) const {
  const absl::StatusOr<const cu::Api*> api = cu::LoadApi();
  if (absl::IsNotFound(api.status())) return LoadForCpu(problem, options);
  return Publish([&]() -> absl::StatusOr<LoadedPlan> {
    SKUD_RETURN_IF_ERROR(api.status());
    SKUD_ASSIGN_OR_RETURN(const Gpu gpu, FindGpu(**api));
    SKUD_ASSIGN_OR_RETURN(auto state,
                          Loading(*state_, OnGpu(gpu, state_->connection), options).Run(problem));
    return LoadedPlan(std::move(state));
  }());
}

Result<LoadedPlan> Client::LoadForCpu(std::string_view problem, const CallOptions& options,
                                      const CpuOptions& cpu) const {
  return Publish([&]() -> absl::StatusOr<LoadedPlan> {
    if (cpu.threads < 0) return Invalid("a plan cannot be for ", cpu.threads, " threads");
    SKUD_ASSIGN_OR_RETURN(
        auto state, Loading(*state_, OnCpu(cpu, *state_, options.timeout), options).Run(problem));
    return LoadedPlan(std::move(state));
  }());
}

Result<LoadedPlan> Client::LoadOn(const Placement& placement, std::string_view problem,
                                  const CallOptions& options) const {
  return Publish([&]() -> absl::StatusOr<LoadedPlan> {
    SKUD_ASSIGN_OR_RETURN(Place place, PlaceFor(placement, *state_, options.timeout));
    SKUD_ASSIGN_OR_RETURN(auto state, Loading(*state_, std::move(place), options).Run(problem));
    return LoadedPlan(std::move(state));
  }());
}

Result<std::vector<std::optional<LoadedPlan>>> Client::LoadAllOn(
    const Placement& placement, const std::vector<std::string>& problems,
    const CallOptions& options) const {
  return Publish([&]() -> absl::StatusOr<std::vector<std::optional<LoadedPlan>>> {
    SKUD_ASSIGN_OR_RETURN(Place place, PlaceFor(placement, *state_, options.timeout));
    return Loading(*state_, std::move(place), options).RunAll(problems);
  }());
}

int Client::CpuThreads() { return Team::OfThisProcess(0).size(); }

int Client::CpuThreadLimit() {
  const OpenMp* const openmp = OpenMp::Known();
  return openmp != nullptr ? openmp->limit() : 0;
}

}  // namespace skud
