#pragma once

#include <filesystem>
#include <string>

#include "kernels/catalog.h"

namespace skud {

// The descriptor on which a worker finds its socket to the daemon.
inline constexpr int kWorkerSocket = 3;

// The body of `skud worker`. It answers the daemon's requests until the daemon hangs up or dies, or
// a kernel costs it its CUDA context. Returns the exit status.
int RunWorker(const Catalog& catalog, const std::string& device_id,
              const std::filesystem::path& binary_folder);

}  // namespace skud
