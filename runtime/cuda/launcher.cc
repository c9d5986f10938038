#include "runtime/cuda/launcher.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <utility>

#include "core/base/status.h"
#include "runtime/packing.h"

namespace skud {
namespace {

static_assert(PackedArguments::kMaxBytes <= cu::kMaxParameterBytes);

using LoadedStep = std::function<absl::Status(void* const* pointers, cu::Stream stream)>;

// Loads each kind of step.
struct Loader {
  absl::StatusOr<LoadedStep> operator()(const GpuKernel& kernel) const {
    if (kernel.grid[0] > std::numeric_limits<int32_t>::max()) {
      return Invalid(kernel.grid[0], " blocks are more than a grid holds");
    }
    SKUD_ASSIGN_OR_RETURN(const cu::Function function, context.Load(kernel, binaries));
    SKUD_ASSIGN_OR_RETURN(PackedArguments packed, PackedArguments::Pack(kernel.arguments, slots));
    const auto as = [](int64_t count) { return static_cast<unsigned>(count); };
    const cu::LaunchConfig shape{
        .grid = {as(kernel.grid[0]), as(kernel.grid[1]), as(kernel.grid[2])},
        .block = {as(kernel.block[0]), as(kernel.block[1]), as(kernel.block[2])},
        .shared_bytes = as(kernel.shared_bytes()),
        .attribute_count = kernel.dependent_launch ? 1U : 0U};
    return [&api = context.api(), function, shape, arguments = std::move(packed)](
               void* const* pointers, cu::Stream stream) {
      // The driver copies the arguments before the call returns.
      alignas(16) std::byte buffer[PackedArguments::kMaxBytes];
      void* addresses[PackedArguments::kMaxCount];
      arguments.Bind(pointers, buffer, addresses);
      cu::LaunchAttribute dependent{.id = cu::kProgrammaticStreamSerialization, .value = {1}};
      cu::LaunchConfig config = shape;
      config.stream = stream;
      config.attributes = &dependent;
      return SKUD_CU(api, LaunchKernelEx, &config, function, addresses, nullptr);
    };
  }

  absl::StatusOr<LoadedStep> operator()(const Matmul& matmul) const {
    SKUD_ASSIGN_OR_RETURN(std::shared_ptr<LoadedMatmul> loaded, context.Load(matmul, slots));
    return [loaded](void* const* pointers, cu::Stream stream) {
      return loaded->Launch(pointers, stream);
    };
  }

  absl::StatusOr<LoadedStep> operator()(const HostKernel& /*kernel*/) const {
    return Invalid("a GPU cannot run a step for the CPU");
  }

  CudaContext& context;
  int slots;
  const Binaries& binaries;
};

class GpuLauncher final : public Launcher {
 public:
  GpuLauncher(std::shared_ptr<CudaContext> context, std::vector<LoadedStep> steps, int tensors)
      : context_(std::move(context)), steps_(std::move(steps)), tensors_(tensors) {}

  absl::Status Launch(void* const* pointers, void* stream) const override {
    const CudaContext::Scope scope(*context_);
    // The driver itself refuses another context's stream, but a default stream names no context.
    if (scope.displaces() && reinterpret_cast<uintptr_t>(stream) <= cu::kStreamPerThread)
      SKUD_RETURN_IF_ERROR(CheckOnOwnDevice(pointers));
    for (const LoadedStep& step : steps_)
      SKUD_RETURN_IF_ERROR(step(pointers, static_cast<cu::Stream>(stream)));
    return absl::OkStatus();
  }

 private:
  absl::Status CheckOnOwnDevice(void* const* pointers) const {
    const cu::Api& api = context_->api();
    cu::Device own = 0;
    SKUD_RETURN_IF_ERROR(SKUD_CU(api, CtxGetDevice, &own));
    for (int slot = 0; slot < tensors_; ++slot) {
      int ordinal = 0;
      cu::Device device = 0;
      // An empty tensor's pointer may be anything.
      if (api.PointerGetAttribute(&ordinal, cu::kPointerDeviceOrdinal,
                                  reinterpret_cast<cu::Address>(pointers[slot])) == cu::kSuccess &&
          api.DeviceGet(&device, ordinal) == cu::kSuccess && device != own) {
        return Invalid("tensor ", slot, " is on cuda:", ordinal,
                       ", but the plan was loaded while another GPU was current; load it again");
      }
    }
    return absl::OkStatus();
  }

  std::shared_ptr<CudaContext> context_;
  std::vector<LoadedStep> steps_;
  int tensors_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Launcher>> LoadOnGpu(std::shared_ptr<CudaContext> context,
                                                    std::span<const Step> steps, int slots,
                                                    const Binaries& binaries) {
  std::vector<LoadedStep> loaded;
  for (const Step& step : steps) {
    SKUD_ASSIGN_OR_RETURN(loaded.emplace_back(),
                          std::visit(Loader{*context, slots, binaries}, step));
  }
  return std::make_unique<GpuLauncher>(std::move(context), std::move(loaded), slots - 1);
}

std::string LibraryCalledBy(std::span<const Step> steps) {
  const auto is_call = [](const Step& step) { return std::holds_alternative<Matmul>(step); };
  return std::ranges::any_of(steps, is_call) ? CublasVersion() : "";
}

}  // namespace skud
