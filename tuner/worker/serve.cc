#include "tuner/worker/serve.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "core/status.h"
#include "core/text.h"
#include "kernels/compile_queue.h"
#include "kernels/user/user_family.h"
#include "kernels/user/user_op.h"
#include "runtime/cpu_discovery.h"
#include "runtime/cuda_discovery.h"
#include "runtime/hardware_error.h"
#include "tuner/worker/bench.h"
#include "tuner/worker/channel.h"
#include "tuner/worker/confinement.h"
#include "tuner/worker/devices.h"
#include "tuner/worker/forked_compiler.h"
#include "tuner/worker/worker.pb.h"

namespace skud {
namespace {

constexpr int kMostKeptBytes = 512 << 20;

absl::StatusOr<Task> TaskOf(const worker::Prepare& request, const DeviceInfo& device) {
  SourceFiles files;
  for (const worker::File& file : request.definition()) files.push_back({file.path(), file.text()});
  std::shared_ptr<const UserOp> user;
  if (!files.empty()) {
    SKUD_ASSIGN_OR_RETURN(
        user, UserOp::Make(std::move(files), {request.own_includes(), request.all_includes()}));
  }
  SKUD_ASSIGN_OR_RETURN(Problem problem, ParseProblem(request.problem()));
  return MakeTask(std::move(problem), device, request.wide_index(), std::move(user));
}

class Worker {
 public:
  Worker(const Catalog& catalog, const std::filesystem::path& binary_folder, Pulse& pulse)
      : catalog_(catalog), binaries_(binary_folder), pulse_(pulse) {}

  absl::Status Handle(const worker::Request& request, worker::Reply& reply) try {
    pulse_.Begin(Activity::kSettingUp);
    if (request.has_find_gpus()) {
      const Inventory gpus = FindGpus();
      for (const DeviceInfo& gpu : gpus.devices) ToProto(gpu, *reply.add_gpus());
      reply.mutable_warnings()->Add(gpus.warnings.begin(), gpus.warnings.end());
      return absl::OkStatus();
    }
    if (request.has_find_cublas()) {
      reply.set_cublas_version(CublasVersion());
      return absl::OkStatus();
    }
    Station& station = stations_[request.bench()];
    if (request.has_release()) {
      if (compiles_ != nullptr) compiles_->Drop();
      station = {};
      return absl::OkStatus();
    }
    least_free_bytes_ = request.least_free_bytes();
    if (station.device != nullptr) SKUD_RETURN_IF_ERROR(SpareBytes(*station.device).status());
    if (request.has_prepare()) {
      const absl::Status status = Prepare(station, request.prepare(), reply);
      if (!status.ok()) station = {};
      return status;
    }
    if (request.has_discover() && station.bench != nullptr) {
      const Pulse::Scope running(pulse_, Activity::kStartingLibrary);
      for (const Variant& variant : catalog_.Discover(station.bench->task(), *station.device))
        reply.add_variants(variant.name());
      return absl::OkStatus();
    }
    const auto found =
        station.candidates.find(request.has_check() ? request.check() : request.time());
    if (found == station.candidates.end())
      return absl::InternalError("the variant was not prepared");
    if (request.has_check()) return Check(*station.bench, found->second, reply);
    SKUD_ASSIGN_OR_RETURN(const Sample sample, station.bench->Time(found->second));
    reply.set_time_us(sample.time_us);
    reply.set_refusal(sample.refusal);
    return absl::OkStatus();
  } catch (const std::bad_alloc&) {
    stations_.clear();
    return absl::ResourceExhaustedError("the worker ran out of memory");
  }

 private:
  using Scenario = std::tuple<std::string, bool, int, int, std::string>;

  struct Station {
    Scenario scenario;
    Device* device = nullptr;
    std::unique_ptr<Bench> bench;
    std::map<std::string, Candidate> candidates;
  };

  // What it may take, and still leave as much free as it has been told to.
  absl::StatusOr<int64_t> SpareBytes(Device& device) const {
    if (least_free_bytes_ == 0) return INT64_MAX;
    SKUD_ASSIGN_OR_RETURN(const int64_t free_bytes, device.FreeBytes());
    if (free_bytes >= least_free_bytes_) return free_bytes - least_free_bytes_;
    return absl::ResourceExhaustedError(
        absl::StrCat("only ", FormatBytes(free_bytes),
                     " of the device's memory is free, and no one is waiting"));
  }

  void StartCompilers(const DeviceInfo& device) {
    if (device.is_gpu()) {
      forked_ = std::make_unique<ForkedCompiler>(device, CompilersAtOnce());
    } else {
      // Fresh pages cost more than the kernels that run on them, so what one tuning frees is kept
      // for the next, until the worker is idle and exits.
      mallopt(M_MMAP_MAX, 0);
      mallopt(M_TRIM_THRESHOLD, kMostKeptBytes);
    }
    compiles_ = std::make_unique<CompileQueue>(
        device, forked_ != nullptr ? *forked_ : CompilerFor(device), binaries_);
  }

  absl::StatusOr<std::vector<Candidate>> Find(
      const Task& task, const google::protobuf::RepeatedPtrField<std::string>& names) const {
    std::vector<Candidate> candidates;
    for (const std::string& name : names) {
      SKUD_ASSIGN_OR_RETURN(const Variant variant, ParseVariant(name));
      SKUD_ASSIGN_OR_RETURN(candidates.emplace_back(), catalog_.Find(task, variant));
    }
    return candidates;
  }

  // A user's reference is compiled here, since it is for the CPU whatever the device.
  absl::StatusOr<Candidate> PlainFor(const Task& task, const std::vector<Candidate>& subjects) {
    if (task.call.user == nullptr)
      return catalog_.Plain(
          task, subjects.size() == 1 ? std::optional(subjects[0].offer.variant) : std::nullopt);
    const Pulse::Scope compiling(pulse_, Activity::kCompiling);
    if (!cpu_) cpu_ = task.device.is_gpu() ? FindCpu().devices[0] : task.device;
    if (cpu_->host.compiler.empty())
      return Invalid(
          "the reference needs a C++ compiler, and the daemon has none; see skuctl status");
    Candidate reference{{.variant = {"reference"}}, ReferenceRecipe(task, *cpu_)};
    for (const auto& [binary, status] :
         CompileMissing(std::array{&std::as_const(reference.recipe)}, *cpu_, binaries_))
      return absl::IsInternal(status)
                 ? Invalid("the reference does not compile: ", status.message())
                 : status;
    return reference;
  }

  absl::Status Prepare(Station& station, const worker::Prepare& request, worker::Reply& reply) {
    const DeviceInfo info = FromProto(request.device());
    if (!info.cublas.version.empty() && info.cublas.version != CublasVersion())
      return absl::AbortedError(
          absl::StrCat("a worker cannot load the caller's ", info.cublas.version));
    if (compiles_ == nullptr) {
      if (request.memory_cap_bytes() > 0) Confine(request.memory_cap_bytes());
      StartCompilers(info);
    }
    SKUD_ASSIGN_OR_RETURN(Task task, TaskOf(request, info));
    SKUD_ASSIGN_OR_RETURN(const std::vector<Candidate> now, Find(task, request.variants()));
    SKUD_ASSIGN_OR_RETURN(const std::vector<Candidate> later, Find(task, request.later()));
    SKUD_ASSIGN_OR_RETURN(Candidate plain, PlainFor(task, now));
    reply.set_plain(plain.name());

    // The compilers are at work while the device is opened, which on a GPU takes as long.
    const Recipe own[] = {plain.recipe, Bench::ComparisonFor(task)};
    std::vector<const Recipe*> recipes;
    recipes.reserve(now.size() + std::size(own));
    for (const Candidate& candidate : now) recipes.push_back(&candidate.recipe);
    for (const Recipe& recipe : own) recipes.push_back(&recipe);
    compiles_->Add(recipes);
    std::unique_ptr<Device>& device = devices_[info.processors];
    if (device == nullptr) {
      SKUD_ASSIGN_OR_RETURN(device, OpenDevice(info));
    }
    pulse_.Begin(Activity::kCompiling);
    const std::map<std::string, absl::Status> failures = compiles_->Await(recipes);
    pulse_.Begin(Activity::kSettingUp);
    for (const Candidate& candidate : later) compiles_->Add(std::array{&candidate.recipe});
    for (const auto& [binary, status] : failures) {
      if (!absl::IsInternal(status)) return status;  // The compiler never saw the source.
    }
    const auto status_of = [&](const Recipe& recipe) {
      for (const auto& [binary, status] : failures) {
        if (recipe.sources.contains(binary)) return status;
      }
      return absl::OkStatus();
    };
    for (const Recipe& recipe : own) SKUD_RETURN_IF_ERROR(status_of(recipe));

    const Scenario scenario(request.problem(), request.wide_index(), request.values(),
                            info.processors, plain.name());
    if (station.bench == nullptr || station.scenario != scenario) {
      station = {
          scenario, device.get(),
          std::make_unique<Bench>(std::move(task), std::move(plain), *device, binaries_, pulse_)};
      SKUD_ASSIGN_OR_RETURN(const int64_t spare_bytes, SpareBytes(*device));
      SKUD_RETURN_IF_ERROR(station.bench->Open(static_cast<Values>(request.values()),
                                               std::min(request.budget_bytes(), spare_bytes)));
    }
    for (int i = 0; i < request.variants_size(); ++i) {
      station.candidates[request.variants(i)] = now[i];
      if (const absl::Status status = status_of(now[i].recipe); !status.ok())
        (*reply.mutable_unbuilt())[request.variants(i)] = std::string(status.message());
    }
    reply.set_plain_seconds(station.bench->plain_seconds());
    return absl::OkStatus();
  }

  absl::Status Check(Bench& bench, const Candidate& candidate, worker::Reply& reply) {
    SKUD_ASSIGN_OR_RETURN(const Verdict verdict, bench.Check(candidate));
    reply.set_fault(verdict.fault);
    reply.set_error(verdict.error);
    reply.set_refusal(verdict.refusal);
    if (!verdict.is_right()) return absl::OkStatus();
    // The daemon cannot count on the folder: the disk may be full.
    for (const auto& [binary, image] :
         binaries_.FindAll(candidate.recipe.program.steps).value_or(Binaries{})) {
      (*reply.mutable_binaries())[binary] = *image;
    }
    return absl::OkStatus();
  }

  const Catalog& catalog_;
  BinaryCache binaries_;
  Pulse& pulse_;
  int64_t least_free_bytes_ = 0;
  std::optional<DeviceInfo> cpu_;
  std::unique_ptr<Compiler> forked_;
  std::unique_ptr<CompileQueue> compiles_;
  // A GPU once, and the CPU once for each count of threads.
  std::map<int, std::unique_ptr<Device>> devices_;
  std::map<int, Station> stations_;
};

}  // namespace

int RunWorker(const Catalog& catalog, const std::filesystem::path& binary_folder) {
  EndWithTheParent();
  prctl(PR_SET_NAME, "skud-worker");

  void* const pulse =
      mmap(nullptr, sizeof(Pulse), PROT_READ | PROT_WRITE, MAP_SHARED, kWorkerPulse, 0);
  if (pulse == MAP_FAILED) return 1;
  Worker worker(catalog, binary_folder, *static_cast<Pulse*>(pulse));
  for (worker::Request request; ReceiveMessage(kWorkerSocket, request); request.Clear()) {
    worker::Reply reply;
    const absl::Status status = worker.Handle(request, reply);
    SetStatus(status, reply);
    if (absl::IsDataLoss(status))
      reply.set_loss(IsHardwareError(status) ? worker::Reply::HARDWARE : worker::Reply::KERNEL);
    if (!SendMessage(kWorkerSocket, reply) || absl::IsDataLoss(status)) return 1;
  }
  return 0;
}

}  // namespace skud
