#pragma once

#include <filesystem>
#include <string>

#include "kernels/catalog.h"
#include "tuner/options.h"

namespace skud {

struct DaemonOptions {
  std::string address;
  std::filesystem::path database;  // Empty for memory alone.
  TunerOptions tuner;
};

// Serves until SIGTERM or SIGINT, which is success, or until its own CUDA context is lost. It must
// be called before the process has other threads.
absl::Status RunDaemon(const Catalog& catalog, const DaemonOptions& options);

}  // namespace skud
