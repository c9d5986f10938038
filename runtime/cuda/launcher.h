#pragma once

#include <memory>
#include <span>

#include "core/plan/plan.h"
#include "runtime/cuda/context.h"
#include "runtime/launcher.h"

namespace skud {

// Loads the steps into a context and packs their arguments, whose pointers come from `slots` slots.
absl::StatusOr<std::unique_ptr<Launcher>> LoadOnGpu(std::shared_ptr<CudaContext> context,
                                                    std::span<const Step> steps, int slots,
                                                    const Binaries& binaries);

// The version of the library that some of the steps would call in this process. Empty if none calls
// one, and then none is loaded.
std::string LibraryCalledBy(std::span<const Step> steps);

}  // namespace skud
