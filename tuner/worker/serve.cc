#include "tuner/worker/serve.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "core/base/status.h"
#include "core/base/text.h"
#include "kernels/compile/compile_queue.h"
#include "kernels/ops.h"
#include "runtime/cpu/discovery.h"
#include "runtime/cuda/cublas.h"
#include "runtime/cuda/discovery.h"
#include "runtime/devices.h"
#include "runtime/hardware_error.h"
#include "tuner/worker/channel.h"
#include "tuner/worker/confinement.h"
#include "tuner/worker/devices.h"
#include "tuner/worker/forked_compiler.h"
#include "tuner/worker/trial/checker.h"
#include "tuner/worker/trial/timer.h"
#include "tuner/worker/worker.pb.h"

namespace skud {
namespace {

constexpr int kMostKeptBytes = 512 << 20;

absl::StatusOr<Task> TaskOf(const worker::Prepare& request, const DeviceInfo& device) {
  OpSource source{{}, request.own_includes(), request.all_includes()};
  for (const worker::File& file : request.source_files())
    source.files.push_back({file.path(), file.text()});
  SKUD_ASSIGN_OR_RETURN(Problem problem, ParseProblem(request.problem()));
  SKUD_ASSIGN_OR_RETURN(std::shared_ptr<const Op> op, RestoreOp(problem.op, source));
  return MakeTask(std::move(op), std::move(problem), device, request.wide_index());
}

// A task that is set up on a device, with the variants that are prepared for it.
struct Prepared {
  // The problem, its index's width, its values, the threads and the standard.
  using Id = std::tuple<std::string, bool, int, int, std::string>;

  Prepared(Id given, Task task, const TrialSetup::Parts& parts)
      : id(std::move(given)), setup(std::move(task), parts) {}

  const Id id;
  TrialSetup setup;
  std::unique_ptr<Checker> checker;
  Timer timer{setup};
  std::map<std::string, Candidate> candidates;
};

class Worker {
 public:
  Worker(const Catalog& catalog, const std::filesystem::path& binary_folder, Heartbeat& heartbeat)
      : catalog_(catalog), binaries_(binary_folder), heartbeat_(heartbeat) {}

  absl::Status Handle(const worker::Request& request, worker::Reply& reply) try {
    heartbeat_.Begin(Activity::kSettingUp);
    if (request.has_find_gpus()) {
      const Inventory gpus = FindGpus(request.find_gpus());
      for (const DeviceInfo& gpu : gpus.devices) ToProto(gpu, *reply.add_gpus());
      reply.mutable_warnings()->Add(gpus.warnings.begin(), gpus.warnings.end());
      return absl::OkStatus();
    }
    if (request.has_find_cublas()) {
      reply.set_cublas_version(CublasVersion());
      return absl::OkStatus();
    }
    std::unique_ptr<Prepared>& prepared = prepared_[request.place()];
    if (request.has_release()) {
      if (compiles_ != nullptr) compiles_->Drop();
      prepared.reset();
      return absl::OkStatus();
    }
    least_free_bytes_ = request.least_free_bytes();
    if (prepared != nullptr) SKUD_RETURN_IF_ERROR(SpareBytes(prepared->setup.device()).status());
    if (request.has_prepare()) {
      const absl::Status status = Prepare(prepared, request.prepare(), reply);
      if (!status.ok()) prepared.reset();
      return status;
    }
    if (prepared == nullptr) return absl::InternalError("no task was prepared");
    if (request.has_discover()) {
      const Heartbeat::Scope running(heartbeat_, Activity::kStartingLibrary);
      for (const Variant& variant :
           catalog_.Discover(prepared->setup.task(), prepared->setup.device()))
        reply.add_variants(variant.name());
      return absl::OkStatus();
    }
    const auto found =
        prepared->candidates.find(request.has_check() ? request.check() : request.time());
    if (found == prepared->candidates.end())
      return absl::InternalError("the variant was not prepared");
    if (request.has_check()) return Check(*prepared->checker, found->second, reply);
    SKUD_ASSIGN_OR_RETURN(const TimeSample sample, prepared->timer.Time(found->second));
    reply.set_time_us(sample.time_us);
    reply.set_refusal(sample.refusal);
    return absl::OkStatus();
  } catch (const std::bad_alloc&) {
    prepared_.clear();
    return absl::ResourceExhaustedError("the worker ran out of memory");
  }

 private:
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

  // A reference program is compiled here, since it is for the CPU whatever the device.
  absl::StatusOr<Standard> CompiledStandardFor(const Task& task,
                                               std::span<const Candidate> subjects) {
    const auto cpu = [&] {
      if (!cpu_) cpu_ = task.device.is_gpu() ? FindCpu().devices[0] : task.device;
      return *cpu_;
    };
    const Heartbeat::Scope compiling(heartbeat_, Activity::kCompiling);
    SKUD_ASSIGN_OR_RETURN(Standard standard, StandardFor(task, catalog_, subjects, cpu));
    if (!task.op().reference_program) return standard;
    for (const auto& [binary, status] :
         CompileMissing(std::array{&standard.recipe}, cpu(), binaries_))
      return absl::IsInternal(status)
                 ? Invalid("the reference does not compile: ", status.message())
                 : status;
    return standard;
  }

  absl::Status Prepare(std::unique_ptr<Prepared>& prepared, const worker::Prepare& request,
                       worker::Reply& reply) {
    const DeviceInfo info = FromProto(request.device());
    if (!info.cublas.version.empty() && info.cublas.version != CublasVersion())
      return absl::AbortedError(
          absl::StrCat("a worker cannot load the caller's ", info.cublas.version));
    if (compiles_ == nullptr) {
      if (request.memory_cap_bytes() > 0) Confine(request.memory_cap_bytes());
      StartCompilers(info);
    }
    if (request.has_reference_cpu()) cpu_ = FromProto(request.reference_cpu());
    SKUD_ASSIGN_OR_RETURN(Task task, TaskOf(request, info));
    SKUD_ASSIGN_OR_RETURN(const std::vector<Candidate> now, Find(task, request.variants()));
    SKUD_ASSIGN_OR_RETURN(const std::vector<Candidate> later, Find(task, request.later()));
    SKUD_ASSIGN_OR_RETURN(const Standard standard, CompiledStandardFor(task, now));
    reply.set_plain(standard.name);

    // The compilers are at work while the device is opened, which on a GPU takes as long.
    const Recipe own[] = {standard.recipe, standard.comparisons};
    std::vector<const Recipe*> recipes;
    recipes.reserve(now.size() + std::size(own));
    for (const Candidate& candidate : now) recipes.push_back(&candidate.recipe);
    for (const Recipe& recipe : own) recipes.push_back(&recipe);
    compiles_->Add(recipes);
    std::unique_ptr<Device>& device = devices_[info.processors];
    if (device == nullptr) {
      SKUD_ASSIGN_OR_RETURN(device, OpenDevice(info));
    }
    heartbeat_.Begin(Activity::kCompiling);
    const std::map<std::string, absl::Status> failures = compiles_->Await(recipes);
    heartbeat_.Begin(Activity::kSettingUp);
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
    for (size_t i = 0; request.wants_binaries() && i < recipes.size(); ++i)
      AddBinaries(*recipes[i], reply);

    const Prepared::Id id(request.problem(), request.wide_index(), request.values(),
                          info.processors, standard.name);
    if (prepared == nullptr || prepared->id != id) {
      prepared = std::make_unique<Prepared>(id, std::move(task),
                                            TrialSetup::Parts{*device, binaries_, heartbeat_});
      SKUD_ASSIGN_OR_RETURN(const int64_t spare_bytes, SpareBytes(*device));
      SKUD_RETURN_IF_ERROR(prepared->setup.Open(static_cast<Values>(request.values()),
                                                std::min(request.budget_bytes(), spare_bytes)));
      SKUD_ASSIGN_OR_RETURN(prepared->checker, OpenChecker(prepared->setup, standard));
    }
    for (int i = 0; i < request.variants_size(); ++i) {
      prepared->candidates[request.variants(i)] = now[i];
      if (const absl::Status status = status_of(now[i].recipe); !status.ok())
        (*reply.mutable_unbuilt())[request.variants(i)] = std::string(status.message());
    }
    reply.set_plain_seconds(prepared->checker->plain_seconds());
    return absl::OkStatus();
  }

  void AddBinaries(const Recipe& recipe, worker::Reply& reply) {
    for (const auto& [binary, source] : recipe.sources) {
      if (const auto image = binaries_.Find(binary)) (*reply.mutable_binaries())[binary] = *image;
    }
  }

  absl::Status Check(Checker& checker, const Candidate& candidate, worker::Reply& reply) {
    SKUD_ASSIGN_OR_RETURN(const Verdict verdict, checker.Check(candidate));
    reply.set_fault(verdict.fault);
    reply.set_error(verdict.error);
    reply.set_refusal(verdict.refusal);
    // The daemon cannot count on the folder: the disk may be full.
    if (verdict.is_right()) AddBinaries(candidate.recipe, reply);
    return absl::OkStatus();
  }

  const Catalog& catalog_;
  BinaryCache binaries_;
  Heartbeat& heartbeat_;
  int64_t least_free_bytes_ = 0;
  std::optional<DeviceInfo> cpu_;
  std::unique_ptr<Compiler> forked_;
  std::unique_ptr<CompileQueue> compiles_;
  // A GPU once, and the CPU once for each count of threads.
  std::map<int, std::unique_ptr<Device>> devices_;
  std::map<int, std::unique_ptr<Prepared>> prepared_;  // By place.
};

}  // namespace

int RunWorker(const Catalog& catalog, const std::filesystem::path& binary_folder) {
  EndWithTheParent();
  prctl(PR_SET_NAME, "skud-worker");

  void* const heartbeat =
      mmap(nullptr, sizeof(Heartbeat), PROT_READ | PROT_WRITE, MAP_SHARED, kWorkerHeartbeat, 0);
  if (heartbeat == MAP_FAILED) return 1;
  Worker worker(catalog, binary_folder, *static_cast<Heartbeat*>(heartbeat));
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
