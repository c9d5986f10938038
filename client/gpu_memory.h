#pragma once

#include <cstddef>

#include "absl/status/statusor.h"
#include "runtime/cuda/context.h"

// In the primary context of a GPU, by this process's ordinal. All are thread-safe.

namespace skud {

absl::StatusOr<std::shared_ptr<CudaContext>> PrimaryOf(int gpu);

absl::StatusOr<void*> AllocateOnGpu(int gpu, size_t bytes);
void FreeOnGpu(int gpu, void* memory);
absl::Status AwaitStream(int gpu, void* stream);

}  // namespace skud
