#pragma once

#include <filesystem>

#include "kernels/catalog.h"

namespace skud {

// The descriptors on which a worker finds its socket to the daemon, and the memory of its Pulse.
inline constexpr int kWorkerSocket = 3;
inline constexpr int kWorkerPulse = 4;

// The body of `skud worker`. It answers the daemon's requests until the daemon hangs up or dies, or
// a kernel costs it its CUDA context. Returns the exit status.
int RunWorker(const Catalog& catalog, const std::filesystem::path& binary_folder);

}  // namespace skud
