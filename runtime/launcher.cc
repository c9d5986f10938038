#include "runtime/launcher.h"

#include <limits>
#include <utility>

#include "core/status.h"

namespace skud {

static_assert(PackedArguments::kMaxBytes <= cu::kMaxParameterBytes);

absl::StatusOr<Launcher> Launcher::Create(std::shared_ptr<CudaContext> context,
                                          std::span<const Step> steps, int slots,
                                          const Binaries& binaries) {
  Launcher launcher;
  for (const Step& step : steps) {
    if (step.matmul) {
      SKUD_ASSIGN_OR_RETURN(launcher.kernels_.emplace_back().matmul,
                            context->Load(*step.matmul, slots));
      continue;
    }
    if (step.blocks > std::numeric_limits<int32_t>::max()) {
      return Invalid(step.blocks, " blocks are more than a grid holds");
    }
    SKUD_ASSIGN_OR_RETURN(const cu::Function function, context->Load(step, binaries));
    SKUD_ASSIGN_OR_RETURN(PackedArguments arguments, PackedArguments::Pack(step.arguments, slots));
    launcher.kernels_.push_back({.function = function,
                                 .blocks = static_cast<unsigned>(step.blocks),
                                 .threads = static_cast<unsigned>(step.threads),
                                 .shared_bytes = static_cast<unsigned>(step.shared_bytes()),
                                 .dependent_launch = step.dependent_launch,
                                 .arguments = std::move(arguments)});
  }
  launcher.context_ = std::move(context);
  return launcher;
}

absl::Status Launcher::Launch(void* const* pointers, cu::Stream stream) const {
  const CudaContext::Scope scope(*context_);
  for (const Kernel& kernel : kernels_) {
    if (kernel.matmul != nullptr) {
      SKUD_RETURN_IF_ERROR(kernel.matmul->Launch(pointers, stream));
      continue;
    }
    // The driver copies the arguments before the call returns.
    alignas(16) std::byte buffer[PackedArguments::kMaxBytes];
    void* addresses[PackedArguments::kMaxCount];
    kernel.arguments.Bind(pointers, buffer, addresses);
    cu::LaunchAttribute dependent{.id = cu::kProgrammaticStreamSerialization, .value = {1}};
    const cu::LaunchConfig config{.grid = {kernel.blocks, 1, 1},
                                  .block = {kernel.threads, 1, 1},
                                  .shared_bytes = kernel.shared_bytes,
                                  .stream = stream,
                                  .attributes = &dependent,
                                  .attribute_count = kernel.dependent_launch ? 1U : 0U};
    SKUD_RETURN_IF_ERROR(
        SKUD_CU(context_->api(), LaunchKernelEx, &config, kernel.function, addresses, nullptr));
  }
  return absl::OkStatus();
}

}  // namespace skud
