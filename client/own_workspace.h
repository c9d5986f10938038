#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "absl/functional/function_ref.h"
#include "runtime/cuda/context.h"
#include "runtime/device.h"

namespace skud {

// The workspace of a plan's launches that are given none. On the CPU they take turns at one. On a
// GPU each stream has its own, since they are still running when the call returns. Thread-safe.
class OwnWorkspace {
 public:
  // `gpu` is null for the CPU.
  static absl::StatusOr<std::unique_ptr<OwnWorkspace>> Create(std::shared_ptr<CudaContext> gpu,
                                                              int64_t bytes);

  OwnWorkspace(std::shared_ptr<CudaContext> gpu, int64_t bytes, Memory first);
  ~OwnWorkspace();

  // Calls launch(workspace). It allocates only for the first launch on each further stream.
  absl::Status Use(void* stream, absl::FunctionRef<absl::Status(void* workspace)> launch);

 private:
  using Stream = std::pair<void*, std::thread::id>;

  absl::StatusOr<void*> For(void* stream);

  const std::shared_ptr<CudaContext> gpu_;
  const int64_t bytes_;
  std::atomic<uint32_t> forks_;
  std::mutex mutex_;
  std::shared_ptr<void> first_;  // On a GPU, until a stream takes it.
  std::map<Stream, std::shared_ptr<void>> taken_;
};

// Calls launch(workspace) with the caller's, or if that is null with `own`, which may be null too.
absl::Status WithWorkspace(int64_t bytes, void* given, OwnWorkspace* own, void* stream,
                           absl::FunctionRef<absl::Status(void* workspace)> launch);

}  // namespace skud
