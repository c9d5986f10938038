#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kernels/common/cuda/kernel_builder.h"

// What the families on tensor cores share. Their variants all have:
//   w  the warps of a block
//   d  the stages of its pipeline
//   b  1 if each stage has barriers of its own, and 0 if the block moves in step

namespace skud {

// The most that a block may have on every GPU from sm80 on.
inline constexpr int64_t kMostSharedBytes = 99 << 10;

// Whether the device has them, for the task's element.
bool HasTensorCores(const Task& task);

// What a kernel keeps in shared memory.
struct SharedMemory {
  int64_t stage_bytes = 0;
  int64_t more_bytes = 0;   // After the stages.
  int64_t least_bytes = 0;  // For what reuses all of that, once the pipeline has ended.

  int64_t BytesFor(const Variant& variant) const;
};

// Declares the fragments, the pipeline and any barriers by their Types. From those come the struct
// `Core` of the source, the shared memory and the guarantee. Gives the arguments for the stages and
// the barriers, of which there are none unless all that fills a stage `is_asynchronous`.
std::string DeclareCore(KernelBuilder& kernel, const Task& task, const Variant& variant,
                        const SharedMemory& shared, bool is_asynchronous);

// Whether an SM's blocks have enough bytes under way to hide the memory's latency.
bool KeepsMemoryBusy(const Task& task, const Variant& variant, const SharedMemory& shared,
                     int64_t blocks);

// A family's variants, as a grid.
struct TensorCoreSpace {
  using Test = std::function<bool(const Variant&)>;

  std::vector<std::pair<std::string, std::vector<int>>> values;  // In rising order.
  std::vector<Offer> seeds;  // The best guess first. Each has its parameters in the same order.
  Test is_legal;             // For any size.
  Test could_win;            // For the task's key. Only these are searched.

  // With each launch mode. A problem that is too small to be worth a search has only its seeds.
  VariantSpace For(const Task& task) &&;
};

}  // namespace skud
