#pragma once

#include <filesystem>

#include "kernels/family/catalog.h"

namespace skud {

// The descriptors on which a worker finds its socket to the daemon, and the memory of its
// Heartbeat.
inline constexpr int kWorkerSocket = 3;
inline constexpr int kWorkerHeartbeat = 4;

// The body of `skud worker`. It answers the daemon's requests until the daemon hangs up or dies, or
// a kernel costs it its CUDA context. Returns the exit status.
int RunWorker(const Catalog& catalog, const std::filesystem::path& binary_folder);

}  // namespace skud
