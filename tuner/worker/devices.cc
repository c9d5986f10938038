#include "tuner/worker/devices.h"

#include "core/base/status.h"
#include "runtime/cuda/api.h"
#include "runtime/devices.h"
#include "tuner/worker/process.h"
#include "tuner/worker/worker.pb.h"

namespace skud {
namespace {

// Without its persistence daemon, a driver takes seconds to bring each GPU up.
constexpr absl::Duration kLongestDiscovery = absl::Minutes(2);

absl::StatusOr<Inventory> AskForGpus(bool needs_nvrtc) {
  SKUD_ASSIGN_OR_RETURN(const auto process, WorkerProcess::Start({}));
  worker::Request request;
  request.set_find_gpus(needs_nvrtc);
  worker::Reply reply;
  const Exchange exchange = process->Ask(request, reply, {kLongestDiscovery}, {}, [] {});
  if (exchange.end != Exchange::End::kAnswered) return absl::InternalError(exchange.why);
  Inventory inventory{.warnings = {reply.warnings().begin(), reply.warnings().end()}};
  for (const worker::Device& gpu : reply.gpus()) inventory.devices.push_back(FromProto(gpu));
  return inventory;
}

}  // namespace

void ToProto(const DeviceInfo& info, worker::Device& proto) {
  proto.set_id(info.id);
  proto.set_uuid(info.uuid);
  proto.set_model(info.model);
  proto.set_processors(info.processors);
  proto.set_memory_bytes(info.memory_bytes);
  proto.set_cache_bytes(info.cache_bytes);
  proto.set_peak_bytes_per_s(info.peak_bytes_per_s);
  proto.set_driver(info.driver);
  proto.set_compiler(info.compiler);
  proto.set_arch(static_cast<int>(info.arch));
  proto.set_host_compiler(info.host.compiler);
  proto.mutable_host_options()->Add(info.host.options.begin(), info.host.options.end());
  proto.set_vector_bytes(info.host.vector_bytes);
  proto.set_vector_registers(info.host.vector_registers);
  proto.set_has_bf16_dot(info.host.has_bf16_dot);
  proto.set_has_int8_dot(info.host.has_int8_dot);
  proto.set_has_saved_kernels(info.host.has_saved_kernels);
  proto.set_cublas_version(info.cublas.version);
  proto.set_cublas_path(info.cublas.path);
}

DeviceInfo FromProto(const worker::Device& proto) {
  return {proto.id(),
          proto.uuid(),
          proto.model(),
          static_cast<Arch>(proto.arch()),
          proto.processors(),
          proto.memory_bytes(),
          proto.cache_bytes(),
          proto.peak_bytes_per_s(),
          proto.driver(),
          proto.compiler(),
          {proto.host_compiler(),
           {proto.host_options().begin(), proto.host_options().end()},
           proto.vector_bytes(),
           proto.vector_registers(),
           proto.has_bf16_dot(),
           proto.has_int8_dot(),
           proto.has_saved_kernels()},
          {proto.cublas_version(), proto.cublas_path()}};
}

bool WorkersCanLoad(const CallersLibrary& cublas) {
  const auto process = WorkerProcess::Start({}, cublas.path);
  worker::Request request;
  request.set_find_cublas(true);
  worker::Reply reply;
  if (process.ok()) (*process)->Ask(request, reply, {kLongestDiscovery}, {}, [] {});
  return reply.cublas_version() == cublas.version;
}

Inventory FindDevicesByWorker(bool share_jobs, bool needs_nvrtc) {
  if (absl::IsNotFound(cu::DriverVersion().status())) return WithTheCpu({});
  absl::StatusOr<Inventory> gpus = AskForGpus(needs_nvrtc);
  if (gpus.ok()) {
    for (DeviceInfo& gpu : gpus->devices) gpu.takes_others_jobs = share_jobs;
    return WithTheCpu(*std::move(gpus));
  }
  return WithTheCpu({.warnings = {absl::StrCat("no GPU is served: looking for them failed: ",
                                               gpus.status().message())}});
}

}  // namespace skud
