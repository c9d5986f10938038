#include "tuner/worker/serve.h"

#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/util/delimited_message_util.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <tuple>

#include "core/status.h"
#include "kernels/compiler.h"
#include "runtime/cpu_discovery.h"
#include "runtime/cuda_discovery.h"
#include "runtime/hardware_error.h"
#include "tuner/worker/bench.h"
#include "tuner/worker/worker.pb.h"

namespace skud {
namespace {

constexpr int kMostKeptBytes = 512 << 20;

class Worker {
 public:
  Worker(const Catalog& catalog, std::string device_id, const std::filesystem::path& binary_folder,
         Pulse& pulse)
      : catalog_(catalog),
        device_id_(std::move(device_id)),
        binaries_(binary_folder),
        pulse_(pulse) {}

  absl::Status Handle(const worker::Request& request, worker::Reply& reply) try {
    pulse_.Begin(Activity::kSettingUp);
    Station& station = stations_[request.bench()];
    if (request.has_release()) {
      station = {};
      return absl::OkStatus();
    }
    if (request.has_prepare()) {
      const absl::Status status = Prepare(station, request.prepare(), reply);
      if (!status.ok()) station = {};
      return status;
    }
    if (request.has_discover() && station.bench != nullptr) {
      const Pulse::Scope running(pulse_, Activity::kRunningCandidate);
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
  struct Station {
    std::tuple<std::string, bool, int, int, std::string> scenario;
    Device* device = nullptr;
    std::unique_ptr<Bench> bench;
    std::map<std::string, Candidate> candidates;
  };

  struct Opened {
    DeviceInfo info;
    std::unique_ptr<Device> device;
  };

  absl::StatusOr<DeviceInfo> Describe(const worker::Prepare& request) const {
    if (device_id_ == "cpu") {
      DeviceInfo cpu = WithThreads(DescribeCpu(), request.threads());
      cpu.compiler = request.compiler();
      cpu.host.compiler = request.compiler_program();
      return cpu;
    }
    const std::vector<DeviceInfo> all = FindGpus().devices;
    const auto found = std::ranges::find(all, device_id_, &DeviceInfo::id);
    if (found == all.end()) return absl::InternalError(absl::StrCat(device_id_, " has gone"));
    return *found;
  }

  absl::Status Prepare(Station& station, const worker::Prepare& request, worker::Reply& reply) {
    Opened& opened = opened_[request.threads()];
    if (opened.device == nullptr) {
      SKUD_ASSIGN_OR_RETURN(opened.info, Describe(request));
      SKUD_ASSIGN_OR_RETURN(opened.device, OpenDevice(opened.info));
    }
    SKUD_ASSIGN_OR_RETURN(Problem problem, ParseProblem(request.problem()));
    SKUD_ASSIGN_OR_RETURN(Task task,
                          MakeTask(std::move(problem), opened.info, request.wide_index()));
    std::optional<Variant> subject;
    if (request.variants_size() == 1) {
      SKUD_ASSIGN_OR_RETURN(subject, ParseVariant(request.variants(0)));
    }
    SKUD_ASSIGN_OR_RETURN(Candidate plain, catalog_.Plain(task, subject));
    reply.set_plain(plain.name());
    const std::tuple scenario(request.problem(), request.wide_index(), request.values(),
                              request.threads(), plain.name());
    const bool is_new = station.bench == nullptr || station.scenario != scenario;
    if (is_new) {
      station = {scenario, opened.device.get(),
                 std::make_unique<Bench>(std::move(task), std::move(plain), *opened.device,
                                         binaries_, pulse_)};
    }
    std::vector<const Recipe*> recipes = station.bench->OwnRecipes();
    for (const std::string& name : request.variants()) {
      SKUD_ASSIGN_OR_RETURN(const Variant variant, ParseVariant(name));
      SKUD_ASSIGN_OR_RETURN(station.candidates[name],
                            catalog_.Find(station.bench->task(), variant));
      recipes.push_back(&station.candidates[name].recipe);
    }

    pulse_.Begin(Activity::kCompiling);
    const std::map<std::string, absl::Status> failures =
        CompileMissing(recipes, opened.info, binaries_);
    pulse_.Begin(Activity::kSettingUp);
    for (const auto& [binary, status] : failures) {
      if (!absl::IsInternal(status)) return status;  // The compiler never saw the source.
    }
    const auto status_of = [&](const Recipe& recipe) {
      for (const auto& [binary, status] : failures) {
        if (recipe.sources.contains(binary)) return status;
      }
      return absl::OkStatus();
    };
    for (const Recipe* recipe : station.bench->OwnRecipes())
      SKUD_RETURN_IF_ERROR(status_of(*recipe));
    for (const std::string& name : request.variants()) {
      const absl::Status status = status_of(station.candidates[name].recipe);
      if (!status.ok()) (*reply.mutable_unbuilt())[name] = std::string(status.message());
    }
    if (is_new)
      SKUD_RETURN_IF_ERROR(
          station.bench->Open(static_cast<Values>(request.values()), request.budget_bytes()));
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
  const std::string device_id_;
  BinaryCache binaries_;
  Pulse& pulse_;
  std::map<int, Opened> opened_;  // A GPU once, and the CPU once for each count of threads.
  std::map<int, Station> stations_;
};

}  // namespace

int RunWorker(const Catalog& catalog, const std::string& device_id,
              const std::filesystem::path& binary_folder) {
  // A worker stuck in a kernel would never see its socket close.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_NAME, "skud-worker");
  // Crashing is part of the job, and a core file of the scratch operands would help no one.
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);

  if (device_id == "cpu") {
    // Fresh pages cost more than the kernels that run on them, so what one tuning frees is kept for
    // the next, until the worker is idle and exits.
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, kMostKeptBytes);
  }

  namespace protobuf = google::protobuf;
  void* const pulse =
      mmap(nullptr, sizeof(Pulse), PROT_READ | PROT_WRITE, MAP_SHARED, kWorkerPulse, 0);
  if (pulse == MAP_FAILED) return 1;
  Worker worker(catalog, device_id, binary_folder, *static_cast<Pulse*>(pulse));
  protobuf::io::FileInputStream input(kWorkerSocket);
  while (true) {
    worker::Request request;
    if (!protobuf::util::ParseDelimitedFromZeroCopyStream(&request, &input, nullptr)) return 0;
    worker::Reply reply;
    const absl::Status status = worker.Handle(request, reply);
    reply.set_code(status.raw_code());
    reply.set_message(std::string(status.message()));
    if (absl::IsDataLoss(status))
      reply.set_loss(IsHardwareError(status) ? worker::Reply::HARDWARE : worker::Reply::KERNEL);
    if (!protobuf::util::SerializeDelimitedToFileDescriptor(reply, kWorkerSocket) ||
        absl::IsDataLoss(status))
      return 1;
  }
}

}  // namespace skud
