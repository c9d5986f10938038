#include "server/execute/device_host.h"

#include <poll.h>
#include <sys/prctl.h>

#include <bit>
#include <mutex>
#include <set>

#include "core/base/status.h"
#include "proto/conversions.h"
#include "runtime/cpu/device.h"
#include "runtime/cuda/device.h"
#include "server/execute/device_host.pb.h"
#include "skud/v1/plan.pb.h"
#include "tuner/worker/channel.h"
#include "tuner/worker/confinement.h"
#include "tuner/worker/process.h"
#include "tuner/worker/serve.h"

namespace skud {
namespace {

using host::Reply;
using host::Request;

constexpr int64_t kPieceBytes = 16 << 20;

Request RequestTo(Request::Action action, const std::byte* address, int64_t bytes = 0,
                  absl::string_view data = "") {
  Request request;
  request.set_action(action);
  request.set_address(std::bit_cast<uint64_t>(address));
  request.set_bytes(bytes);
  request.set_data(data.data(), data.size());
  return request;
}

class HostedDevice final : public Runner, public std::enable_shared_from_this<HostedDevice> {
 public:
  HostedDevice(std::unique_ptr<WorkerProcess> child, std::function<absl::Status()> check)
      : child_(std::move(child)), check_(std::move(check)) {}

  absl::StatusOr<Reply> Call(const Request& request) {
    const std::lock_guard lock(mutex_);
    Reply reply;
    const bool is_sent = child_ != nullptr && SendMessage(child_->socket(), request);
    if (is_sent && check_) SKUD_RETURN_IF_ERROR(AwaitAnswer());
    if (!is_sent || !ReceiveMessage(child_->socket(), reply))
      return absl::DataLossError("the process that held its buffers has died");
    SKUD_RETURN_IF_ERROR(StatusOf(reply));
    return reply;
  }

  absl::StatusOr<Memory> Allocate(int64_t bytes) override {
    SKUD_ASSIGN_OR_RETURN(const Reply reply, Call(RequestTo(Request::ALLOCATE, nullptr, bytes)));
    return Memory(std::bit_cast<std::byte*>(reply.address()),
                  [self = shared_from_this()](std::byte* memory) {
                    self->Call(RequestTo(Request::FREE, memory)).IgnoreError();
                  });
  }

  // No RPC's message is too big for one of these.
  absl::Status Upload(std::byte* to, absl::string_view bytes) override {
    return bytes.empty() ? absl::OkStatus()
                         : Call(RequestTo(Request::UPLOAD, to, 0, bytes)).status();
  }

  absl::StatusOr<std::string> Download(const std::byte* from, int64_t bytes) override {
    std::string all;
    for (int64_t done = 0; done < bytes; done += kPieceBytes) {
      SKUD_ASSIGN_OR_RETURN(
          const Reply reply,
          Call(RequestTo(Request::DOWNLOAD, from + done, std::min(kPieceBytes, bytes - done))));
      all += reply.data();
    }
    return all;
  }

  absl::Status Fill(std::byte* to, uint8_t value, int64_t bytes) override {
    return Call(RequestTo(Request::FILL, to, bytes, std::string(1, static_cast<char>(value))))
        .status();
  }

  absl::Status Run(const Program& program, const Binaries& binaries,
                   const Pointers& pointers) override {
    Request request = RequestTo(Request::RUN, nullptr);
    for (const Step& step : program.steps) {
      v1::Step proto;
      ToProto(step, proto);
      request.add_steps(proto.SerializeAsString());
    }
    for (const auto& [name, image] : binaries) {
      if (!loaded_.contains(name)) (*request.mutable_binaries())[name] = *image;
    }
    for (void* const pointer : pointers) request.add_pointers(std::bit_cast<uint64_t>(pointer));
    SKUD_RETURN_IF_ERROR(Call(request).status());
    loaded_.merge(BinariesOf(program.steps));
    return absl::OkStatus();
  }

 private:
  absl::Status AwaitAnswer() {
    constexpr int kGlanceMs = 20;
    absl::Status status;
    for (pollfd answer{.fd = child_->socket(), .events = POLLIN};
         status.ok() && poll(&answer, 1, kGlanceMs) <= 0;)
      status = check_();
    if (!status.ok()) child_.reset();
    return status;
  }

  std::mutex mutex_;
  std::unique_ptr<WorkerProcess> child_;
  const std::function<absl::Status()> check_;
  std::set<std::string> loaded_;  // A context keeps its modules.
};

absl::StatusOr<std::shared_ptr<Runner>> Open(const Request& request,
                                             std::function<absl::Status()> check) {
  SKUD_ASSIGN_OR_RETURN(auto child, WorkerProcess::Start({"--host"}));
  auto device = std::make_shared<HostedDevice>(std::move(child), std::move(check));
  SKUD_RETURN_IF_ERROR(device->Call(request).status());
  return device;
}

class Host {
 public:
  absl::Status Handle(const Request& request, Reply& reply) {
    auto* const address = std::bit_cast<std::byte*>(request.address());
    switch (request.action()) {
      case Request::OPEN: {
        if (request.bytes() > 0) {
          EndWithTheParent();
          Confine(request.bytes());
        }
        SKUD_ASSIGN_OR_RETURN(
            device_, request.threads() > 0 ? OpenCpu(request.threads()) : OpenGpu(request.data()));
        return absl::OkStatus();
      }
      case Request::ALLOCATE: {
        SKUD_ASSIGN_OR_RETURN(Memory memory, device_->Allocate(request.bytes()));
        reply.set_address(std::bit_cast<uint64_t>(memory.get()));
        allocations_[reply.address()] = std::move(memory);
        return absl::OkStatus();
      }
      case Request::FREE:
        allocations_.erase(request.address());
        return absl::OkStatus();
      case Request::UPLOAD:
        return device_->Upload(address, request.data());
      case Request::DOWNLOAD: {
        SKUD_ASSIGN_OR_RETURN(*reply.mutable_data(), device_->Download(address, request.bytes()));
        return absl::OkStatus();
      }
      case Request::FILL:
        return device_->Fill(address, request.data()[0], request.bytes());
      default:
        return Run(request);
    }
  }

 private:
  absl::Status Run(const Request& request) {
    Program program{.slots = request.pointers_size()};
    for (const std::string& bytes : request.steps()) {
      v1::Step step;
      step.ParseFromString(bytes);
      SKUD_ASSIGN_OR_RETURN(program.steps.emplace_back(), FromProto(step));
    }
    Binaries binaries;
    for (const auto& entry : request.binaries())
      binaries[entry.first] = std::make_shared<const std::string>(entry.second);
    Pointers pointers;
    for (const uint64_t pointer : request.pointers())
      pointers.push_back(std::bit_cast<void*>(pointer));
    return device_->Run(program, binaries, pointers);
  }

  std::unique_ptr<Device> device_;
  std::map<uint64_t, Memory> allocations_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Runner>> OpenGpuInChild(const std::string& uuid) {
  return Open(RequestTo(Request::OPEN, nullptr, 0, uuid), {});
}

absl::StatusOr<std::shared_ptr<Runner>> OpenInCappedChild(const DeviceInfo& device,
                                                          int64_t memory_cap_bytes,
                                                          std::function<absl::Status()> check) {
  Request request = RequestTo(Request::OPEN, nullptr, memory_cap_bytes, device.uuid);
  if (!device.is_gpu()) request.set_threads(device.processors);
  return Open(request, std::move(check));
}

// Unless it is capped it runs only built-in kernels, so it always comes back to see its socket
// close. It must not die with the thread that started it, which is one of gRPC's.
int RunDeviceHost() {
  prctl(PR_SET_NAME, "skud-host");
  Host host;
  for (Request request; ReceiveMessage(kWorkerSocket, request); request.Clear()) {
    Reply reply;
    SetStatus(host.Handle(request, reply), reply);
    if (!SendMessage(kWorkerSocket, reply)) return 1;
  }
  return 0;
}

}  // namespace skud
