#include "runtime/cuda/device.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/base/status.h"
#include "runtime/cuda/discovery.h"
#include "runtime/cuda/launcher.h"

namespace skud {
namespace {

cu::Address AddressOf(const std::byte* pointer) { return reinterpret_cast<cu::Address>(pointer); }

// A series of launches in a CUDA graph, so that the host's launch rate is no part of its time.
class Recording {
 public:
  Recording(std::shared_ptr<CudaContext> context, cu::Stream stream)
      : context_(std::move(context)), api_(context_->api()), stream_(stream) {}
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  ~Recording() {
    const CudaContext::Scope scope(*context_);
    if (executable_ != nullptr) api_.GraphExecDestroy(executable_);
    if (graph_ != nullptr) api_.GraphDestroy(graph_);
    if (start_ != nullptr) api_.EventDestroy(start_);
    if (stop_ != nullptr) api_.EventDestroy(stop_);
  }

  absl::Status Capture(const Launcher& launcher, const Series& series) {
    const CudaContext::Scope scope(*context_);
    launches_ = static_cast<double>(series.launches.size());
    evicting_ = series.evicting;
    SKUD_RETURN_IF_ERROR(SKUD_CU(api_, EventCreate, &start_, 0));
    SKUD_RETURN_IF_ERROR(SKUD_CU(api_, EventCreate, &stop_, 0));
    SKUD_RETURN_IF_ERROR(SKUD_CU(api_, StreamBeginCapture, stream_, cu::kCaptureThreadLocal));
    absl::Status status;
    for (const Pointers& pointers : series.launches)
      status.Update(launcher.Launch(pointers.data(), stream_));
    status.Update(SKUD_CU(api_, StreamEndCapture, stream_, &graph_));
    SKUD_RETURN_IF_ERROR(status);
    return SKUD_CU(api_, GraphInstantiateWithFlags, &executable_, graph_, 0);
  }

  absl::StatusOr<double> Time() {
    const CudaContext::Scope scope(*context_);
    // The first replay is not timed. It keeps the queue full while the second is submitted, and
    // leaves the L2 as this kernel leaves it, not as its rival did.
    SKUD_RETURN_IF_ERROR(SKUD_CU(api_, GraphLaunch, executable_, stream_));
    if (!evicting_.empty()) {
      SKUD_RETURN_IF_ERROR(
          SKUD_CU(api_, MemsetD8Async, AddressOf(evicting_.data()), 0, evicting_.size(), stream_));
    }
    SKUD_RETURN_IF_ERROR(SKUD_CU(api_, EventRecord, start_, stream_));
    SKUD_RETURN_IF_ERROR(SKUD_CU(api_, GraphLaunch, executable_, stream_));
    SKUD_RETURN_IF_ERROR(SKUD_CU(api_, EventRecord, stop_, stream_));
    SKUD_RETURN_IF_ERROR(SKUD_CU(api_, StreamSynchronize, stream_));
    float milliseconds = 0;
    SKUD_RETURN_IF_ERROR(SKUD_CU(api_, EventElapsedTime, &milliseconds, start_, stop_));
    return milliseconds * 1e3 / launches_;
  }

 private:
  std::shared_ptr<CudaContext> context_;
  const cu::Api& api_;
  cu::Stream stream_;
  cu::Graph graph_ = nullptr;
  cu::GraphExec executable_ = nullptr;
  cu::Event start_ = nullptr;
  cu::Event stop_ = nullptr;
  double launches_ = 1;
  std::span<std::byte> evicting_;
};

class CudaDevice final : public Device {
 public:
  CudaDevice(std::shared_ptr<CudaContext> context, cu::Stream stream)
      : context_(std::move(context)), api_(context_->api()), stream_(stream) {}
  CudaDevice(const CudaDevice&) = delete;
  CudaDevice& operator=(const CudaDevice&) = delete;

  ~CudaDevice() override {
    const CudaContext::Scope scope(*context_);
    api_.StreamDestroy(stream_);
  }

  absl::StatusOr<Memory> Allocate(int64_t bytes) override { return AllocateIn(context_, bytes); }

  absl::StatusOr<int64_t> FreeBytes() override {
    const CudaContext::Scope scope(*context_);
    size_t free = 0;
    size_t total = 0;
    SKUD_RETURN_IF_ERROR(SKUD_CU(api_, MemGetInfo, &free, &total));
    return static_cast<int64_t>(free);
  }

  absl::Status Upload(std::byte* to, absl::string_view bytes) override {
    return Transfer(std::ssize(bytes), [&] {
      return SKUD_CU(api_, MemcpyHtoDAsync, AddressOf(to), bytes.data(), bytes.size(), stream_);
    });
  }

  absl::StatusOr<std::string> Download(const std::byte* from, int64_t bytes) override {
    std::string host(bytes, '\0');
    SKUD_RETURN_IF_ERROR(Transfer(bytes, [&] {
      return SKUD_CU(api_, MemcpyDtoHAsync, host.data(), AddressOf(from), bytes, stream_);
    }));
    return host;
  }

  absl::Status Copy(std::byte* to, const std::byte* from, int64_t bytes) override {
    return Transfer(bytes, [&] {
      return SKUD_CU(api_, MemcpyDtoDAsync, AddressOf(to), AddressOf(from), bytes, stream_);
    });
  }

  absl::Status Fill(std::byte* to, uint8_t value, int64_t bytes) override {
    return Transfer(
        bytes, [&] { return SKUD_CU(api_, MemsetD8Async, AddressOf(to), value, bytes, stream_); });
  }

  absl::Status Run(const Program& program, const Binaries& binaries,
                   const Pointers& pointers) override {
    SKUD_ASSIGN_OR_RETURN(const auto launcher, Load(program, binaries));
    return Finish([&] { return launcher->Launch(pointers.data(), stream_); });
  }

  std::vector<Algorithm> Suggest(const Matmul& matmul, bool mutate) override {
    const CudaContext::Scope scope(*context_);
    const auto loaded = context_->Load(matmul, matmul.workspace_slot + 1);
    return loaded.ok() ? (*loaded)->Suggest(mutate) : std::vector<Algorithm>();
  }

  absl::StatusOr<Stopwatch> Record(const Program& program, const Binaries& binaries,
                                   const Series& series) override {
    SKUD_ASSIGN_OR_RETURN(const auto launcher, Load(program, binaries));
    auto recording = std::make_shared<Recording>(context_, stream_);
    SKUD_RETURN_IF_ERROR(recording->Capture(*launcher, series));
    return [recording] { return recording->Time(); };
  }

 private:
  absl::StatusOr<std::unique_ptr<Launcher>> Load(const Program& program, const Binaries& binaries) {
    return LoadOnGpu(context_, program.steps, program.slots, binaries);
  }

  // Queues work and waits for it, even for the part that was queued before a failure.
  template <typename Queue>
  absl::Status Finish(Queue queue) {
    const CudaContext::Scope scope(*context_);
    absl::Status queued = queue();
    SKUD_RETURN_IF_ERROR(SKUD_CU(api_, StreamSynchronize, stream_));
    return queued;
  }

  template <typename Queue>
  absl::Status Transfer(int64_t bytes, Queue queue) {
    return bytes == 0 ? absl::OkStatus() : Finish(queue);
  }

  std::shared_ptr<CudaContext> context_;
  const cu::Api& api_;
  cu::Stream stream_;
};

}  // namespace

absl::StatusOr<Memory> AllocateIn(const std::shared_ptr<CudaContext>& context, int64_t bytes) {
  const CudaContext::RelaxedScope scope(*context);
  cu::Address address = 0;
  SKUD_RETURN_IF_ERROR(SKUD_CU(context->api(), MemAlloc, &address, std::max<int64_t>(bytes, 1)));
  return Memory(std::bit_cast<std::byte*>(address), [context](std::byte* memory) {
    const CudaContext::RelaxedScope freeing(*context);
    context->api().MemFree(AddressOf(memory));
  });
}

absl::StatusOr<std::unique_ptr<Device>> OpenGpu(absl::string_view uuid) {
  SKUD_ASSIGN_OR_RETURN(const cu::Api* api, cu::LoadApi());
  SKUD_ASSIGN_OR_RETURN(const cu::Device device, FindGpu(*api, uuid));
  SKUD_ASSIGN_OR_RETURN(const auto context, CudaContext::RetainPrimary(*api, device));
  const CudaContext::Scope scope(*context);
  cu::Stream stream = nullptr;
  SKUD_RETURN_IF_ERROR(SKUD_CU(*api, StreamCreate, &stream, cu::kStreamNonBlocking));
  return std::make_unique<CudaDevice>(context, stream);
}

}  // namespace skud
