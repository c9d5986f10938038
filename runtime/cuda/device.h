#pragma once

#include "runtime/cuda/context.h"
#include "runtime/device.h"

namespace skud {

absl::StatusOr<std::unique_ptr<Device>> OpenGpu(absl::string_view uuid);

absl::StatusOr<Memory> AllocateIn(const std::shared_ptr<CudaContext>& context, int64_t bytes);

}  // namespace skud
