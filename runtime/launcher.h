#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/plan.h"
#include "runtime/cuda_context.h"
#include "runtime/packing.h"

namespace skud {

// A plan's steps, ready to launch. The worker, the daemon and the client all run plans through it.
class Launcher {
 public:
  // Loads the kernels and packs their arguments, whose pointers come from `slots` slots.
  static absl::StatusOr<Launcher> Create(std::shared_ptr<CudaContext> context,
                                         std::span<const Step> steps, int slots,
                                         const Binaries& binaries);

  // Queues the steps on `stream`. It neither allocates nor waits, so a graph can capture it.
  // Thread-safe.
  absl::Status Launch(void* const* pointers, cu::Stream stream) const;

 private:
  struct Kernel {
    cu::Function function;
    unsigned blocks;
    unsigned threads;
    unsigned shared_bytes;
    bool dependent_launch;
    PackedArguments arguments;
    std::shared_ptr<LoadedMatmul> matmul;  // If it is set, the rest is not.
  };

  std::shared_ptr<CudaContext> context_;
  std::vector<Kernel> kernels_;
};

}  // namespace skud
